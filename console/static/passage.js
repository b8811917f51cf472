// One passage: what was heard, what the machine made of it, and what a person did.

import { get, passagePath, poll, request } from "./api.js";
import { aisChip, continuationChip, odds, passageLink, reading, reviewChip, warnings } from "./cards.js";
import { chip, code, empty, facts, h, panel, put, show } from "./dom.js";
import * as f from "./format.js";
import { noisePanel } from "./noise.js";
import { decodeRow } from "./paint.js";
import { pictureFigures, timesDown } from "./pictures.js";
import { ReviewForm } from "./review.js";
import { Scope } from "./scope.js";
import { Steps } from "./steps.js";

const NO_MATCH = {
  ambiguous: "Several vessels with AIS could be this one, or the only one near fits badly in time.",
  none: "AIS was being received, but no vessel with AIS fits this passage.",
  "no coverage": "No AIS was received at that time, so this says nothing of the vessel.",
  unknown: "Not checked: the recording has no clock, or the sensor no position.",
};

function scopeData(passage) {
  const { level_db, step_hz, quarter_db, top_hz } = passage.demon;
  return {
    level_db,
    step_hz,
    rows: quarter_db.map(decodeRow),
    rows_hz: top_hz,
    times: timesDown(passage),
    combs: [{ hz: passage.shaft_hz ?? passage.line_hz, blades: passage.blades, tone: 0 }],
  };
}

function readings(passage) {
  const { review } = passage;
  const person = !review
    ? h("p.soft", null, "Not reviewed")
    : review.verdict === "rejected"
      ? h("p", null, "Not a vessel")
      : review.shaft_hz || review.blades
        ? h("p", null, h("b", null, f.propeller(review)))
        : h("p", null, review.verdict === "noted" ? "A note alone" : "A vessel");
  return h(
    ".readings",
    null,
    h(".machine", null, h("h3", null, "Wakeline"), reading(passage)),
    h(
      ".person",
      null,
      h("h3", null, "Review ", reviewChip(passage)),
      person,
      review && h("p.soft.small", null, f.moment(review.time)),
    ),
  );
}

function ais({ ais: found }) {
  if (!found) return h("p.soft", null, "No AIS reports were given to this run.");
  const near = (one) =>
    `${f.number(one.range_m)} m${one.speed_kn == null ? "" : ` at ${f.number(one.speed_kn, 1)} kn`}`;
  const others = (found.candidates ?? []).filter((one) => one.mmsi !== found.mmsi);
  return [
    found.status === "matched"
      ? facts([
          ["Vessel", found.name],
          ["MMSI", String(found.mmsi)],
          ["IMO", found.imo],
          ["Length", found.length_m && `${f.number(found.length_m)} m`],
          ["Closest", near(found)],
          ["At", found.closest && f.clockTime(Date.parse(found.closest) / 1000)],
        ])
      : h("p", null, NO_MATCH[found.status]),
    others.map((one) => odds(`${f.aisName(one)}, ${near(one)}`, one.p)),
  ];
}

function level(passage) {
  const db = (name) => passage[name] != null && `${f.number(passage[name], 1)} dB`;
  if (passage.level_db == null) return h("p.soft", null, "No level was measured.");
  return facts([
    ["Broadband", db("level_db")],
    ["Loudest", db("loudest_db")],
    ["Over background", db("excess_db")],
    ["63 Hz band", db("band_63_db")],
    ["125 Hz band", db("band_125_db")],
    ["Unit", passage.level_unit],
  ]);
}

function source(passage) {
  return facts([
    ["File", passage.file],
    ["Offset", passage.file && `${f.number(passage.offset_s, 1)} s`],
    ["Heard by", f.cues(passage)],
    ["Closest", passage.closest_s != null && f.clockTime(passage.time + passage.closest_s, passage.start != null)],
    ["Bearing", passage.bearing_deg != null && `${f.bearing(passage)}, ± ${f.number(passage.bearing_sd_deg, 1)}°`],
    ["Tones", passage.tones.length && `${passage.tones.map(({ hz }) => f.number(hz, 1)).join("; ")} Hz`],
    ["Line spacing", passage.line_hz && f.hertz(passage.line_hz)],
    ["Detection score", f.number(passage.score, 1)],
    ["Continues", passage.continues && h("a", { href: passageLink(passage.continues) }, "an earlier passage")],
    ["Id", code(passage.id)],
  ]);
}

/** The clip is fetched whole, so that the player can seek in it. */
async function player(id, signal) {
  const address = URL.createObjectURL(await (await request(`${passagePath(id)}/audio`)).blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(address));
  return [
    h("audio", { controls: true, src: address, "aria-label": "The passage's sound" }),
    h("span.soft.small", null, "Amplified for listening"),
  ];
}

function title(passage) {
  const when = `${f.began(passage)}${passage.start ? ` ${f.zone}` : ""}`;
  return [
    h(
      "h1",
      null,
      f.vessel(passage) ?? (passage.review?.verdict === "rejected" ? "Not a vessel" : "Unnamed vessel"),
      " ",
      passage.state === "open" && chip("Under way", "good"),
      passage.stationary && chip("Stationary"),
      continuationChip(passage),
      aisChip(passage),
    ),
    h("p.soft", null, `${when} · ${f.duration(passage.duration_s)} · ${f.place(passage)}`),
  ];
}

function noClip({ clip, state }) {
  if (clip) return "The clip has been removed, to keep within the cap on disk use.";
  return state === "open" ? "No clip yet." : "No clip was kept of this passage.";
}

/** Call the action of a letter when its key is pressed outside any field. */
function onKeys(actions, signal) {
  const pressed = (event) => {
    const meant = !(event.ctrlKey || event.metaKey || event.altKey || event.repeat);
    if (meant && !event.target.matches("input, select, textarea")) actions[event.key.toLowerCase()]?.();
  };
  document.addEventListener("keydown", pressed, { signal });
}

class PassagePage {
  constructor(main, passage, list, signal) {
    this.signal = signal;
    this.scope = new Scope("DEMON spectrum and waterfall", signal);
    this.form = new ReviewForm(passage, (reviewed) => this.describe(reviewed));
    const steps = new Steps(passage.id, list, () => this.form.mayLeave(), signal);
    const actions = { c: () => this.form.confirm(), r: () => this.form.reject() };
    onKeys({ ...actions, n: () => steps.go("next"), p: () => steps.go("previous") }, signal);
    for (const part of ["heading", "demon", "readings", "candidates", "level", "ais", "source", "noise"])
      this[part] = h("");
    this.sound = h(".card.sound");
    this.pictures = h(".pictures");
    put(
      main,
      h(".spread.title", null, this.heading, steps.element),
      h(
        ".detail",
        null,
        h(".stack", null, this.demon, this.pictures, this.sound, this.noise),
        h(
          ".stack.judging",
          null,
          panel("Propeller", this.readings, this.candidates),
          panel("Review", this.form.element),
          panel("AIS", this.ais),
        ),
        h(".cards", null, panel("Level", this.level), panel("Source", this.source)),
      ),
    );
  }

  /** Looking at a candidate changes no review: only its own button copies it into the form. */
  candidate({ shaft_hz, blades, p }, n) {
    const text = f.propeller({ shaft_hz, blades });
    const look = {
      "data-key": `look ${n}`,
      title: "Put the harmonic cursor on this rate",
      onclick: () => this.scope.setCursor(shaft_hz),
    };
    const use = {
      "data-key": `use ${n}`,
      "aria-label": `Use ${text}`,
      onclick: () => this.form.fill({ shaft_hz, blades }),
    };
    return h(".candidate", null, odds(text, p, "button", look), h("button.plain", use, "Use"));
  }

  describe(passage) {
    show(this.heading, { ...passage, demon: null }, title);
    put(this.readings, readings(passage), warnings(passage));
    show(this.candidates, passage.candidates.slice(0, 5), (best) => [
      best.length > 0 && h("h3", null, "Candidates"),
      best.map((one, n) => this.candidate(one, n)),
    ]);
    put(this.level, level(passage));
    put(this.ais, ais(passage));
    show(this.noise, passage.noise ?? null, (noise) => noise && noisePanel(noise, this.signal));
    put(this.source, source(passage));
    this.form.update(passage);
  }

  async draw(passage) {
    const drawable = passage.line_hz && passage.demon.level_db?.length > 0;
    show(this.demon, [drawable, passage.line_hz == null], () => {
      if (drawable) return this.scope.element;
      return passage.line_hz && empty("No DEMON spectrum was kept for this passage");
    });
    if (drawable) this.scope.show(scopeData(passage));
    if (!this.playing) put(this.sound, h("span.soft", null, passage.audio ? "Fetching the clip" : noClip(passage)));
    const pictures = await get(`${passagePath(passage.id)}/pictures`);
    show(this.pictures, pictures, (_, replaced) =>
      pictureFigures(pictures, passage, AbortSignal.any([this.signal, replaced])),
    );
    if (passage.audio && !this.playing) {
      this.playing = await player(passage.id, this.signal).catch((error) => error.message);
      put(this.sound, this.playing);
    }
  }
}

export function passageView(main, { signal, id, values }) {
  let page, finished;
  poll(
    async () => {
      if (finished) return;
      const passage = await get(passagePath(id));
      if (signal.aborted) return;
      // A passage that was judged again has another id.
      if (passage.id !== id) history.replaceState(null, "", passageLink((id = passage.id), values));
      page ??= new PassagePage(main, passage, values, signal);
      page.describe(passage);
      await page.draw(passage);
      finished = passage.state !== "open";
    },
    {
      everyMs: 3000,
      signal,
      failed: (error) =>
        page ||
        put(
          main,
          empty("This passage cannot be shown", `${error.message}. `, h("a", { href: "#/history" }, "History")),
        ),
    },
  );
}
