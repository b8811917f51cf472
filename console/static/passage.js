// One passage: what was heard, what the machine made of it, and what a person did.

import { get, passagePath, poll, request } from "./api.js";
import { aisChip, odds, passageLink, reading, reviewChip } from "./cards.js";
import { chip, code, empty, facts, h, panel, put, show } from "./dom.js";
import * as f from "./format.js";
import { lastList } from "./history.js";
import { ReviewForm } from "./review.js";
import { decodeRow, Scope } from "./scope.js";

const NO_MATCH = {
  ambiguous: "Several vessels with AIS could be this one, or the only one near fits badly in time.",
  none: "AIS was being received, and no vessel within reach sent it.",
  "no coverage": "No AIS was received at that time, so this says nothing of the vessel.",
  unknown: "Not checked: the recording has no clock, or the sensor no position.",
};

function scopeData(passage) {
  const { level_db, step_hz, quarter_db, top_hz } = passage.demon,
    clock = passage.start != null;
  return {
    level_db,
    step_hz,
    rows: quarter_db.map(decodeRow),
    rows_hz: top_hz,
    times: [0.03, 0.34, 0.65, 0.96].map((down) => [down, f.clockTime(passage.time + down * passage.duration_s, clock)]),
    combs: [{ hz: passage.shaft_hz ?? passage.line_hz, blades: passage.blades, tone: 0 }],
  };
}

function verdicts(passage) {
  const { review } = passage;
  const person = !review
    ? h("p.soft", null, "Not reviewed")
    : review.verdict === "rejected"
      ? h("p", null, "Not a vessel")
      : review.shaft_hz || review.blades
        ? h("p", null, h("b", null, f.propeller(review)))
        : h("p", null, "A vessel");
  return h(
    ".verdicts",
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
          ["Closest", near(found)],
          ["At", found.closest?.slice(11, 19)],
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
    ["Line spacing", f.hertz(passage.line_hz)],
    ["Comb score", f.number(passage.score, 1)],
    ["Id", code(passage.id)],
  ]);
}

function steps(id) {
  const at = lastList.ids.indexOf(id);
  const step = (text, to) =>
    at >= 0 && lastList.ids[to] && h("a.button", { href: passageLink(lastList.ids[to]), "data-key": text }, text);
  return h(
    ".actions",
    null,
    h("a.button", { href: lastList.address }, "← History"),
    step("Previous", at - 1),
    step("Next", at + 1),
  );
}

/** The clip is fetched whole, so that the player can seek in it. */
async function player(id, signal) {
  const address = URL.createObjectURL(await (await request(`${passagePath(id)}/audio`)).blob());
  signal.addEventListener("abort", () => URL.revokeObjectURL(address));
  return [
    h("audio", { controls: true, src: address, "aria-label": "The passage's sound" }),
    h("span.soft.small", null, "Made loud enough to hear"),
  ];
}

export function passageView(main, { signal, id }) {
  const [heading, picture, sound, judged, candidates, reviewing, heard, matched, origin] = [
    "",
    "",
    ".card.sound",
    "",
    "",
    "",
    "",
    "",
    "",
  ].map((tag) => h(tag));
  const scope = new Scope("DEMON spectrum and waterfall", signal);
  let form, ended, playing;

  const candidate = (one, n) =>
    odds(f.propeller(one), one.p, "button", {
      "data-key": `candidate ${n}`,
      title: "Lay the cursor on this reading, and copy it into the correction",
      onclick: () => {
        scope.setCursor(one.shaft_hz);
        form.propose(one);
      },
    });

  function describe(passage) {
    show(heading, { ...passage, demon: null }, () => [
      h(
        "h1",
        null,
        f.vessel(passage) ?? "Unnamed vessel",
        " ",
        passage.state === "open" && chip("Under way", "good"),
        passage.stationary && chip("Stationary"),
        aisChip(passage),
      ),
      h(
        "p.soft",
        null,
        `${f.began(passage)}${passage.start ? " UTC" : ""} · ${f.duration(passage.duration_s)} · ${f.place(passage)}`,
      ),
    ]);
    put(judged, verdicts(passage));
    show(
      candidates,
      passage.candidates,
      (all) => all.length > 0 && [h("h3", null, "Candidates"), all.slice(0, 5).map(candidate)],
    );
    put(heard, level(passage));
    put(matched, ais(passage));
    put(origin, source(passage));
    form.update(passage);
  }

  poll(
    async () => {
      if (ended) return;
      const passage = await get(passagePath(id));
      if (signal.aborted) return;
      if (!form) {
        form = new ReviewForm(passage, describe);
        put(reviewing, form.element);
        put(picture, passage.demon.level_db?.length ? scope.element : empty("No spectrum was kept for this passage"));
        put(
          main,
          h(".spread.title", null, heading, steps(id)),
          h(
            ".detail",
            null,
            h(".stack", null, picture, sound),
            h(
              ".stack.judging",
              null,
              panel("Propeller", judged, candidates),
              panel("Review", reviewing),
              panel("AIS", matched),
            ),
            h(".cards", null, panel("Level", heard), panel("Source", origin)),
          ),
        );
      }
      describe(passage);
      if (passage.demon.level_db?.length) scope.show(scopeData(passage));
      if (passage.audio && !playing) put(sound, (playing = await player(id, signal).catch((error) => error.message)));
      if (!playing) {
        put(
          sound,
          h(
            "span.soft",
            null,
            passage.clip
              ? "The clip has been removed, to keep within the cap on disk use."
              : passage.state === "open"
                ? "No clip yet."
                : "No clip was kept of this passage.",
          ),
        );
      }
      ended = passage.state !== "open";
    },
    {
      everyMs: 3000,
      signal,
      failed: (error) =>
        form ||
        put(
          main,
          empty("This passage cannot be shown", `${error.message}. `, h("a", { href: "#/history" }, "History")),
        ),
    },
  );
}
