// What History lists: the table of passages, their totals, and what those leave out.

import { aisChip, continuationChip, passageLink, reviewChip } from "./cards.js";
import { chip, code, h, panel, table, unbroken } from "./dom.js";
import * as f from "./format.js";

/** Each column's heading, sort, classes and cell, for `items` of the list of the choices `list`. */
const columns = (list, items) => [
  [`Began (${f.zone})`, "time", "", (p) => began(p, list)],
  ["Sensor", "sensor", "wide", (p) => unbroken(f.place(p))],
  ["Lasted", "duration_s", "number.wide", lasted],
  ["RPM", "shaft_hz", "number", (p) => [p.warnings && doubt(p), beside(p, "shaft_hz", f.rpm)]],
  ["Blades", "blades", "number", (p) => beside(p, "blades", f.number)],
  [
    "Probability",
    null,
    "number.wide",
    (p) => (p.blades && !p.warnings && p.candidates[0] ? f.percent(p.candidates[0].p) : "–"),
  ],
  ["Heard by", null, "wide", (p) => p.cues.map((cue) => f.CUES[cue] ?? cue).join(", ")],
  ...(items.some((p) => p.bearing_deg != null) ? [["Bearing", null, "number.wide", f.bearing]] : []),
  ["Over background", "excess_db", "number.wide", (p) => (p.excess_db == null ? "–" : `${f.number(p.excess_db)} dB`)],
  ["Vessel", "vessel", "vessel", vessel],
  ["Review", null, "wide", reviewChip],
];

// A narrow table has no column for the sensor, without which undated recordings all look alike.
const began = (p, list) => [
  h("a", { href: passageLink(p.id, list), "data-key": p.id }, f.began(p)),
  h(".narrow.soft.small", null, unbroken(f.place(p))),
];
const lasted = (p) => (p.state === "open" ? chip("Under way", "good") : f.duration(p.duration_s));
const vessel = (p) => [f.vessel(p), aisChip(p), continuationChip(p), h("span.narrow", null, reviewChip(p))];
const doubt = (p) => [h("span.chip.bad", { title: p.warnings.join(" ") }, "Check the rate"), " "];

/** The machine's value, and after it the person's where that differs. */
function beside(passage, name, format) {
  const machine = format(passage[name]),
    person = passage.review?.[name] && format(passage.review[name]);
  return person && person !== machine
    ? [passage[name] && h("s.soft", null, machine), " ", h("b", null, person)]
    : machine;
}

export function passageTable(items, chosen, change) {
  const shown = columns(chosen, items),
    sort = chosen.sort ?? "time",
    descending = chosen.descending !== "false";
  const heading = ([text, key, classes]) =>
    h(
      `th.${classes}`,
      { "aria-sort": key === sort && (descending ? "descending" : "ascending") },
      key
        ? h(
            "button",
            { "data-key": key, onclick: () => change({ sort: key, descending: String(key !== sort || !descending) }) },
            text,
          )
        : text,
    );
  const row = (passage) =>
    h(
      `tr.${passage.review?.verdict ?? ""}`,
      { onclick: (event) => event.target.closest("a") || (location.hash = passageLink(passage.id, chosen)) },
      shown.map(([, , classes, cell]) => h(`td.${classes}`, null, cell(passage))),
    );
  const head = h("thead", null, h("tr", null, shown.map(heading)));
  return h(".scrolls", null, h("table.passages", null, head, h("tbody", null, items.map(row))));
}

export function leftOut({ undated: { recordings, passages } }, showThem) {
  if (!recordings && !passages) return null;
  const text = `${f.counted(recordings, "recording")}, with ${f.counted(passages, "passage")}. `;
  return h(
    "p.remark",
    null,
    "Left out, since they have no date: ",
    text,
    h("button", { onclick: showThem }, "Show them"),
  );
}

export function unplacedReviews(reviews) {
  const row = ({ id, successor, review, ...place }) => [
    place.sensor == null ? code(id) : f.moment(place.time, place.clock),
    place.sensor == null ? "–" : unbroken(f.place(place)),
    [f.reviewInFull(review), successor && [". ", h("a", { href: passageLink(successor) }, "Its passage has another")]],
  ];
  return panel(
    "Reviews that fit no passage",
    h(
      "p.soft.small",
      null,
      "Their passages were withdrawn when the sound was judged again. They are kept as they were.",
    ),
    table([`Began (${f.zone})`, "Sensor", "Review"], reviews.map(row)),
  );
}

export function totals({ passages, continuations, effort_s, ais, review }) {
  const covered = (ais.none ?? 0) + (ais.matched ?? 0) + (ais.ambiguous ?? 0);
  const figure = (value, text) => h("div", null, h("b", null, value), h("span", null, text));
  return [
    figure(f.number(passages), [
      passages === 1 ? "passage" : "passages",
      review.rejected > 0 && `, ${f.number(review.rejected)} of them rejected`,
      continuations > 0 && `, and ${f.counted(continuations, "continuation")}`,
    ]),
    figure(f.duration(effort_s), "listened"),
    figure(
      covered ? f.number(ais.none ?? 0) : "–",
      covered ? `without AIS, of ${f.number(covered)} checked` : "none checked against AIS",
    ),
    figure(f.number(passages - (review.unknown ?? 0)), "reviewed"),
  ];
}
