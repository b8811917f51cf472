// Numbers, times and reviews as people read them.

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

export function number(value, digits = 0) {
  if (value == null) return "–";
  return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export const rpm = (hz) => number(hz == null ? null : 60 * hz);
export const hertz = (hz) => `${number(hz, hz < 20 ? 2 : 1)} Hz`;
export const counted = (n, thing) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;

/** Never "100%" or "0%" for what is only nearly so. */
export function percent(p) {
  return p > 0.99 ? ">99%" : p < 0.01 ? "<1%" : `${Math.round(100 * p)}%`;
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${number(seconds / 3600, seconds < 360_000 ? 1 : 0)} h`;
}

/** The zone that times are shown in. */
export let zone = "UTC";
let offsets;

/** Show times in a zone such as Europe/Oslo. With no name, or one that the browser does not know, it is UTC. */
export function useZone(name) {
  try {
    offsets = name ? new Intl.DateTimeFormat("en", { timeZone: name, timeZoneName: "longOffset" }) : null;
  } catch {
    offsets = null;
  }
  zone = offsets ? name : "UTC";
  return Boolean(offsets);
}

/** How many seconds the zone is ahead of UTC at `time`. */
export function ahead(time) {
  const [, sign, hours, minutes] = offsets?.format(1000 * time).match(/GMT([-+])(\d\d):(\d\d)/) ?? [];
  return sign ? (sign === "-" ? -60 : 60) * (60 * hours + Number(minutes)) : 0;
}

const iso = (time) => new Date(1000 * time).toISOString();
/** What the zone's clocks show at `time`, written as in ISO 8601. */
export const wallClock = (time) => iso(time + ahead(time));
/** The time at which they show `wall`, which counts seconds as if the zone were UTC. */
export const fromWallClock = (wall) => wall - ahead(wall - ahead(wall));

/** The time of day, or with no clock the time into the recording. */
export function clockTime(time, clock = true) {
  return clock ? wallClock(time).slice(11, 19) : `${Math.floor(time / 3600)}:${iso(time).slice(14, 19)}`;
}

export function day(time, year = true) {
  const date = new Date(wallClock(time));
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${year ? ` ${date.getUTCFullYear()}` : ""}`;
}

export const moment = (time, clock = true) => (clock ? `${day(time)}, ${clockTime(time)}` : clockTime(time, false));
export const began = (record) => moment(record.time, record.start != null);
export const place = ({ sensor, channel }) => `${sensor} · ch ${channel}`;
export const position = ([north, east]) =>
  `${Math.abs(north).toFixed(4)}° ${north < 0 ? "S" : "N"}, ${Math.abs(east).toFixed(4)}° ${east < 0 ? "W" : "E"}`;

export function propeller({ shaft_hz, blades }) {
  return `${shaft_hz ? `${rpm(shaft_hz)} RPM` : "RPM unknown"}, ${blades ? `${blades} blades` : "blades unknown"}`;
}

/** What the sound settles of a passage, in a few words. */
export function heard(passage) {
  if (passage.shaft_hz) return propeller(passage);
  return passage.line_hz ? `Lines ${hertz(passage.line_hz)} apart` : "No propeller heard";
}

export const cues = ({ cues }) => cues.map((cue) => (CUES[cue] ?? cue).toLowerCase()).join(" and ");

/** Such as "corrected, 96 RPM, 5 blades". */
export function review({ verdict, shaft_hz, blades }) {
  const said = { rejected: "not a vessel", vessel: "a vessel" }[verdict] ?? verdict;
  return [said, shaft_hz && `${rpm(shaft_hz)} RPM`, blades && `${blades} blades`].filter(Boolean).join(", ");
}

export const reviewInFull = (one) => [review(one), one.vessel, one.note && `“${one.note}”`].filter(Boolean).join("; ");

/** A line array cannot tell a bearing from its mirror image. */
export function bearing({ bearing_deg, mirror_deg }) {
  const known = [bearing_deg, mirror_deg].filter((degrees) => degrees != null);
  return known.map((degrees) => `${String(Math.round(degrees) % 360).padStart(3, "0")}°`).join(" or ");
}

export const aisName = (ais) => ais?.name || (ais?.mmsi && `MMSI ${ais.mmsi}`) || null;
export const vessel = (passage) => passage.review?.vessel || aisName(passage.ais);

export const AIS = {
  matched: "Matched",
  ambiguous: "No clear match",
  none: "No AIS",
  "no coverage": "No coverage",
  unknown: "Not checked",
};
export const VERDICTS = {
  confirmed: "Confirmed",
  corrected: "Corrected",
  named: "Named",
  noted: "Noted",
  rejected: "Rejected",
};
export const CUES = { propeller: "Propeller", tonals: "Tones", level: "Level" };
export const KINDS = {
  passage: "Sound",
  hrrp: "Radar class",
  identify: "Identity",
  ais: "AIS",
  imagery: "Image",
  track: "Track",
};
