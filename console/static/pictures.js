// Pictures of the sound itself, before DEMON: the LOFAR view, the spectrogram, and an array's bearings.

import { h, onWidth } from "./dom.js";
import * as f from "./format.js";
import { decodeRow, paint } from "./paint.js";

const TONES_MARKED = 8;

/** Round values from `low` to `high`, as [share of the way, value]. */
function ticks(low, high, most) {
  const decade = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = decade * [1, 2, 5, 10].find((factor) => high - low <= factor * decade * most);
  const values = Array.from({ length: most + 1 }, (_, n) => (Math.ceil(low / step) + n) * step);
  return values.filter((value) => value <= high).map((value) => [(value - low) / (high - low), +value.toPrecision(6)]);
}

/** The share of the way `across(hz)` at which a frequency lies, and `labels` as [share, text]. */
export function frequencyAxis(low_hz, high_hz, logarithmic) {
  const scale = logarithmic ? Math.log : (hz) => hz;
  const across = (hz) => (scale(hz) - scale(low_hz)) / (scale(high_hz) - scale(low_hz));
  const factors = high_hz / low_hz > 1000 ? [1] : [1, 3];
  const round = logarithmic
    ? [1, 10, 100, 1e3, 1e4, 1e5].flatMap((decade) => factors.map((factor) => factor * decade))
    : ticks(low_hz, high_hz, 5).map(([, hz]) => hz);
  const text = (hz) => (hz < 1000 ? `${hz} Hz` : `${hz / 1000} kHz`);
  return { across, labels: round.filter((hz) => hz >= low_hz && hz <= high_hz).map((hz) => [across(hz), text(hz)]) };
}

/** Labels of [share, text], placed from the `top` or the `left`. */
export const labelsAt = (side, labels) =>
  labels.map(([at, text]) => h("span", { style: { [side]: `${100 * at}%` } }, text));

/**
 * `rows` under a title, with labels `down` its side and `across` its foot, each as [share, text].
 * `dots` lie on the picture, as [share across, share down, class].
 */
function figure({ title, remark, rows, down, across, marks = [], dots = [] }, signal) {
  const canvas = h("canvas", { role: "img", "aria-label": title });
  onWidth(canvas, signal, (width) => paint(canvas, rows, 1, Math.round(width * devicePixelRatio)));
  return h(
    "section.scope.picture",
    null,
    h("header", null, h("h2", null, title), h(".legend", null, remark)),
    h(
      ".falls",
      null,
      h(".times", { "aria-hidden": "true" }, labelsAt("top", down)),
      canvas,
      h(".across", { "aria-hidden": "true" }, labelsAt("left", across)),
      h(".tones", { "aria-hidden": "true" }, labelsAt("left", marks)),
      dots.map(([x, y, kind]) => h(`i.spot.${kind}`, { style: { left: `${100 * x}%`, top: `${100 * y}%` } })),
    ),
  );
}

/** Four moments of a passage, as labels down the side of a waterfall. */
export const timesDown = ({ time, start, duration_s }) =>
  [0.03, 0.34, 0.65, 0.96].map((down) => [down, f.clockTime(time + down * duration_s, start != null)]);

function lofar({ quarter_db, low_hz, high_hz, logarithmic }, passage) {
  const { across, labels } = frequencyAxis(low_hz, high_hz, logarithmic);
  const tones = passage.tones.slice(0, TONES_MARKED).filter(({ hz }) => hz >= low_hz && hz <= high_hz);
  return {
    title: "LOFAR",
    remark: tones.length ? "▾ marks the strongest tones" : "No tone stands out",
    rows: quarter_db.map(decodeRow),
    down: timesDown(passage),
    across: labels,
    marks: tones.map(({ hz }) => [across(hz), "▾"]),
  };
}

/** As spectrograms are usually drawn: time across, and frequency up. */
function spectrogram({ quarter_db, low_hz, high_hz, duration_s }) {
  const columns = quarter_db.map(decodeRow);
  return {
    title: "Spectrogram",
    remark: "The clip only. Look here for pings, clicks and calls",
    rows: Array.from(columns[0], (_, bin) => Uint8Array.from(columns, (column) => column[bin])).reverse(),
    down: ticks(low_hz / 1000, high_hz / 1000, 4).map(([up, kilohertz]) => [1 - up, `${kilohertz} kHz`]),
    across: ticks(0, duration_s, 6).map(([at, seconds]) => [at, `${seconds} s`]),
  };
}

const COMPASS = [0, 90, 180, 270, 360].map((degrees) => [degrees / 360, `${degrees}°`]);

function bearings({ quarter_db }, passage) {
  const dots = (course, name, kind) =>
    (course ?? [])
      .filter((at) => at[name] != null)
      .map((at) => [at[name] / 360, at.offset_s / passage.duration_s, kind]);
  const { bearings: heard, ais } = passage;
  return {
    title: "Bearings",
    remark: ais?.bearings?.length ? "● heard, ○ by AIS" : "● heard",
    rows: quarter_db.map(decodeRow),
    down: timesDown(passage),
    across: COMPASS,
    dots: [
      ...dots(heard, "bearing_deg", "own"),
      ...dots(heard, "mirror_deg", "own"),
      ...dots(ais?.bearings, "bearing_deg", "ais"),
    ],
  };
}

/** An array's latest rows, newest on top, with the beams that are being listened to and their ships by AIS. */
export function liveBearings({ sensor, clock, rows, beams_deg, ais }, signal) {
  const down = [0, rows.length >> 1, rows.length - 1].map((n) => [
    (n + 0.5) / rows.length,
    f.clockTime(rows[n].time, clock),
  ]);
  const marks = beams_deg.map((degrees) => [degrees / 360, "▾"]);
  const levels = rows.map(({ quarter_db }) => decodeRow(quarter_db));
  const dots = Object.values(ais)
    .flat()
    .map(([time, degrees]) => [degrees / 360, (rows.findLastIndex((row) => row.time > time) + 0.5) / rows.length, "ais"])
    .filter((dot, n, all) => dot[1] > 0 && dot[1] !== all[n + 1]?.[1]);
  const remark = dots.length ? "▾ marks the beams, ○ by AIS" : "▾ marks the beams";
  return figure({ title: `${sensor} · bearings`, remark, rows: levels, down, across: COMPASS, marks, dots }, signal);
}

/** The figures for an answer of `api/passages/ID/pictures`. */
export function pictureFigures(pictures, passage, signal) {
  return [
    pictures.lofar && figure(lofar(pictures.lofar, passage), signal),
    pictures.bearings && figure(bearings(pictures.bearings, passage), signal),
    pictures.spectrogram && figure(spectrogram(pictures.spectrogram), signal),
  ];
}
