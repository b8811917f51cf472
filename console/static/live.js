// The Live view.

import { get, poll } from "./api.js";
import { contactCard, passageCard, passageLink, profileCard } from "./cards.js";
import { chip, code, empty, h, pager, put, show, unbroken } from "./dom.js";
import * as f from "./format.js";
import { decodeRow } from "./paint.js";
import { liveBearings } from "./pictures.js";
import { Scope } from "./scope.js";
import { deafening, isLive, station, troublesOf, troubleText } from "./station.js";

const CHANNELS_SHOWN = 4;
// The waterfall grows between these sizes, in rows that are whole envelopes of sound apart.
const ENVELOPE_S = 5,
  FEWEST_ROWS = 36,
  MOST_ROWS = 120;
// The spectrum above the waterfall is the mean of this many rows.
const AVERAGED = 4;
// A comb and a passage are the same where their spacings agree this well.
const SAME_COMB = 0.08;
// A channel that has sent nothing for this long is not being heard, whatever its last picture shows.
const IDLE_S = 30;
const TONES = [0, 1, 2];

const sameChannel = (a, b) => a.sensor === b.sensor && a.channel === b.channel;

/** Give each passage a colour that no other on its channel has. It keeps the one that it had among those `before`. */
function giveTones(passages, before) {
  for (const passage of passages) passage.tone = before.find((known) => known.id === passage.id)?.tone;
  for (const passage of passages.toReversed()) {
    passage.tone ??= TONES.find((tone) => !passages.some((one) => one.tone === tone && sameChannel(one, passage))) ?? 0;
  }
  return passages;
}

/** The combs being followed, each as the shaft of its passage. The tracker may be following a multiple of that. */
function combsOf(channel, passages) {
  const heard = passages.filter((passage) => passage.line_hz && sameChannel(passage, channel));
  const alone = heard.length === 1 && channel.lines_hz.length === 1;
  return channel.lines_hz.map((hz, n) => {
    const fits = heard.map(({ shaft_hz, line_hz, blades, tone }) => {
      const ratio = hz / (shaft_hz ?? line_hz),
        order = ratio < 1 ? 1 / Math.round(1 / ratio) : Math.round(ratio);
      return { off: Math.abs(ratio / order - 1), comb: { hz: hz / order, blades, tone } };
    });
    const [best] = fits.filter(({ off }) => alone || off < SAME_COMB).sort((a, b) => a.off - b.off);
    return best?.comb ?? { hz, tone: (heard.length + n) % TONES.length };
  });
}

function rateWarnings(channel, troubles) {
  const texts = troublesOf(channel, troubles).flatMap(({ kind, text }) => (kind === "rate" ? [text] : []));
  return texts.length ? texts : undefined;
}

class Channel {
  constructor(channel, signal) {
    this.ending = new AbortController();
    this.scope = new Scope(f.place(channel), AbortSignal.any([signal, this.ending.signal]));
    this.rows = [];
  }

  update(channel, passages, { state: runState, troubles }) {
    const [own] = deafening(troublesOf(channel, troubles)),
      idle = runState !== "ended" && channel.idle_s >= IDLE_S;
    if (own?.kind === "silent") this.scope.warn("Silent", true);
    else if (own || idle) this.scope.warn(`No sound for ${f.duration(own?.lasted_s ?? channel.idle_s)}`, true);
    else this.scope.warn(rateWarnings(channel, troubles) && "Check the rate: these frequencies may be wrong");
    for (const { time, quarter_db } of channel.rows) {
      if (time <= this.rows[0]?.time) this.rows = [];
      this.rows.unshift({ time, levels: decodeRow(quarter_db) });
    }
    this.rows.splice(MOST_ROWS);
    const combs = combsOf(channel, passages),
      state = JSON.stringify([this.rows[0]?.time, combs]);
    if (!this.rows.length || state === this.state) return;
    this.state = state;
    const steps = this.rows.slice(1).map((row, n) => Math.round((this.rows[n].time - row.time) / ENVELOPE_S));
    const row_s = ENVELOPE_S * (steps.sort((a, b) => a - b)[steps.length >> 2] || 1);
    const [newest] = this.rows,
      slot = (row) => Math.round((newest.time - row.time) / row_s);
    const rows = Array(Math.min(MOST_ROWS, Math.max(FEWEST_ROWS, slot(this.rows.at(-1)) + 1))).fill(null);
    for (const row of this.rows) if (slot(row) < rows.length) rows[slot(row)] ??= row.levels;
    const recent = rows.slice(0, AVERAGED).filter(Boolean);
    const power = (bin) => recent.reduce((sum, row) => sum + 10 ** (row[bin] / 40), 0) / recent.length;
    const times = [0.03, 0.34, 0.65, 0.96].map((down) => [down, newest.time - Math.floor(down * rows.length) * row_s]);
    this.scope.show({
      level_db: Float32Array.from(newest.levels, (_, bin) => 10 * Math.log10(power(bin))),
      step_hz: channel.step_hz,
      rows,
      rows_hz: newest.levels.length * channel.step_hz,
      times: times.filter(([, time]) => time >= 0).map(([down, time]) => [down, f.clockTime(time, channel.clock)]),
      combs,
    });
  }
}

function noWaterfall(state) {
  if (["none", "lost", "failed", "elsewhere"].includes(state)) {
    return empty(
      state === "elsewhere" ? "This store is being filled by another command" : "No run is feeding this console",
      "For live waterfalls, add ",
      code("--console"),
      " to ",
      code("wakeline listen"),
      ", ",
      code("run"),
      ", ",
      code("replay"),
      " or ",
      code("demo"),
      ". What is stored is in ",
      h("a", { href: "#/history" }, "History"),
      ".",
    );
  }
  if (state === "ended") return empty("The run ended with no spectra", "It had no sound, or too little of it.");
  return empty(
    "No waterfall yet",
    "A channel's waterfall begins after its first ten seconds, if it is sampled at 8 kHz or more. Otherwise see ",
    h("a", { href: "#/health" }, "Health"),
    ".",
  );
}

function latestRow(passage) {
  return h(
    "a.row",
    { href: passageLink(passage.id), "data-key": passage.id },
    h("span", null, f.vessel(passage) ?? f.heard(passage), passage.warnings && chip("Check the rate", "bad")),
    h(
      "span.soft.small",
      null,
      passage.start ? `${f.day(passage.time, false)}, ` : [unbroken(passage.sensor), ", "],
      f.clockTime(passage.time, passage.start != null),
    ),
  );
}

/** What to say where no passage is under way, or where some may be missed. */
function hearing(now, heard) {
  const deaf = deafening(now.troubles);
  if (isLive(now) && deaf.length) {
    const causes = deaf.slice(0, CHANNELS_SHOWN).map((trouble) => `${troubleText(trouble)}. `);
    return empty("Not everything is being listened to", ...causes, "Vessels may pass there unheard.");
  }
  if (heard.length) return null;
  const listening =
    isLive(now) && station?.run?.nodes.some(({ kind, state }) => kind === "tracker" && state === "running");
  return listening
    ? empty("No vessel is being heard", "A passage appears here some seconds after its propeller does.")
    : empty("No sound is coming in", "That says nothing of whether vessels are there.");
}

/** A channel that has been silent from its start has no waterfall to carry the warning. */
function silentCards({ troubles, channels }) {
  const silent = troubles.flatMap(({ kind, sensor, channels }) =>
    kind === "silent" ? channels.map((channel) => ({ sensor, channel })) : [],
  );
  return silent
    .filter((one) => !channels.some((shown) => sameChannel(shown, one)))
    .slice(0, CHANNELS_SHOWN)
    .map((one) =>
      h("section.scope.silent", null, h("header", null, h("h2", null, f.place(one), chip("Silent", "bad")))),
    );
}

export function liveView(main, { signal }) {
  const [scopes, arrays] = [h(".scopes"), h(".pictures")];
  const [silent, pages, idle, underWay, radar, contacts, latest] = Array.from({ length: 7 }, () => h(""));
  const group = (title, tag, items) => items.length > 0 && [h("h2.group", null, title), h(tag, null, items)];
  put(
    main,
    h("h1.unseen", null, "Live"),
    h(
      ".live",
      null,
      h("section.now", null, h("h2.group", null, "Under way"), underWay),
      h(".watch", null, scopes, silent, pages, arrays, idle, contacts),
      h(".rest", null, radar, latest),
    ),
  );

  let channels = new Map(),
    offset = 0,
    after = null,
    heard = [];
  const refresh = poll(
    async () => {
      const asked = offset,
        now = await get("live", { offset, after, limit: CHANNELS_SHOWN });
      if (signal.aborted || asked !== offset) return;
      const turn = (to) => {
        [offset, after] = [to, null];
        refresh();
      };
      // A run that was started again may have fewer channels.
      if (offset > 0 && offset >= now.total) return turn(0);
      // With no run, what the store still has as open was cut off by a crash.
      if (!isLive(now)) now.passages = now.contacts = [];
      for (const passage of now.passages) passage.warnings ??= rateWarnings(passage, now.troubles);
      heard = giveTones(now.passages, heard);
      const keys = now.channels.map(f.place),
        changed = String(keys) !== String([...channels.keys()]);
      if (changed) {
        for (const [key, channel] of channels) if (!keys.includes(key)) channel.ending.abort();
        channels = new Map(keys.map((key, n) => [key, channels.get(key) ?? new Channel(now.channels[n], signal)]));
        put(
          scopes,
          [...channels.values()].map(({ scope }) => scope.element),
        ).dataset.count = keys.length;
      }
      // A channel that has just come onto the page needs its earlier rows too.
      after = changed && now.continues ? null : now.cursor;
      now.channels.forEach((channel, n) => {
        if (!now.continues) channels.get(keys[n]).rows = [];
        channels.get(keys[n]).update(channel, heard, now);
      });
      show(pages, { total: now.total, offset, limit: CHANNELS_SHOWN }, (page) => pager(page, "Channels", turn));
      show(idle, !now.total && now.state, (state) => state && noWaterfall(state));
      show(silent, [now.troubles, keys], () => silentCards(now));
      show(underWay, [heard, now.state, now.troubles, station?.run?.healthy], () =>
        h(".stack", null, heard.map(passageCard), hearing(now, heard)),
      );
      show(arrays, now.arrays, (all, replaced) =>
        all.map((array) => liveBearings(array, AbortSignal.any([signal, replaced]))),
      );
      show(radar, now.profiles, (profiles) => group("Radar", ".stack", profiles.map(profileCard)));
      show(contacts, now.contacts, (open) => group("Contacts", ".cards", open.map(contactCard)));
      show(latest, now.latest, (ended) => group("Latest passages", ".card.rows", ended.map(latestRow)));
    },
    { everyMs: 1000, signal },
  );
}
