// Passages, radar profiles and contacts, as several views show them.

import { query } from "./api.js";
import { chip, h, svg } from "./dom.js";
import * as f from "./format.js";

/** `list` has the choices of the list that it is opened from. */
export const passageLink = (id, list = {}) => `#/passage/${encodeURIComponent(id)}${query({ ...list, offset: null })}`;

/** One candidate and its probability. */
export function odds(label, p, tag = "div", attributes = null) {
  const bar = h("span.meter", null, h("i", { style: { width: `${100 * p}%` } }));
  return h(`${tag}.odds`, attributes, h("span", null, label), bar, h("span.p", null, f.percent(p)));
}

export function aisChip({ ais }) {
  return ais && ais.status !== "matched" && chip(f.AIS[ais.status], ais.status === "none" ? "warm" : "");
}

export function reviewChip({ review }) {
  return review && chip(f.VERDICTS[review.verdict], review.verdict === "rejected" ? "bad" : "good");
}

/** RPM and blades in large figures. What the sound does not settle is not filled in from a candidate. */
export function reading(passage) {
  const { shaft_hz, blades, line_hz, blade_hz } = passage;
  if (!line_hz) return h("p.unheard", null, h("b", null, "No propeller heard"), ` Found by its ${f.cues(passage)}`);
  const figure = (value, unit) => h("div", null, h("b", null, value), h("span", null, unit));
  const rate = blade_hz ?? line_hz;
  return h(
    ".reading",
    null,
    shaft_hz
      ? figure(f.rpm(shaft_hz), "RPM")
      : figure(f.number(rate, 2), blade_hz ? "Hz blade rate" : "Hz line spacing"),
    figure(blades ?? "?", "blades"),
  );
}

/** What spoils a passage's figures, to stand beside them. */
export const warnings = (passage) =>
  passage.warnings?.map((text) => h("p.warning.small", null, h("b", null, "These figures may be wrong: "), text));

export const continuationChip = (passage) => passage.continues && chip("Continuation");

/** Its `tone` is the colour of its harmonics on the waterfall. */
export function passageCard(passage) {
  const [best] = passage.candidates;
  return h(
    `a.card.passage.tone${passage.tone}`,
    { href: passageLink(passage.id), "data-key": passage.id },
    h(
      ".spread",
      null,
      h("b", null, f.vessel(passage) ?? "Unnamed vessel"),
      h(
        "span",
        null,
        passage.stationary && chip("Stationary"),
        continuationChip(passage),
        aisChip(passage),
        reviewChip(passage),
      ),
    ),
    reading(passage),
    best && !passage.warnings && odds(passage.blades ? "How sure" : `Perhaps ${f.propeller(best)}`, best.p),
    warnings(passage),
    h(
      ".soft.small",
      null,
      `${f.place(passage)} · from ${f.clockTime(passage.time, passage.start != null)}`,
      ` · ${f.duration(passage.duration_s)}`,
      passage.bearing_deg != null && ` · ${f.bearing(passage)}`,
    ),
  );
}

export function profileCard({ sensor, track, profile, label, candidates }) {
  const points = profile.map((value, bin) => `${bin},${(100 - 96 * value).toFixed(1)}`).join(" ");
  const shape = { viewBox: `0 0 ${profile.length - 1} 100`, preserveAspectRatio: "none" };
  return h(
    ".card.profile",
    null,
    h(
      ".spread",
      null,
      h("b", null, label ?? "Class unknown"),
      h("span.soft.small", null, `${sensor} · track ${track}`),
    ),
    svg(
      "svg",
      { ...shape, role: "img", "aria-label": "Echo strength against range" },
      svg("polygon", { points: `0,101 ${points} ${profile.length - 1},101` }),
    ),
    Object.entries(candidates)
      .slice(0, 2)
      .map(([name, p]) => odds(name, p)),
  );
}

function evidenceRow({ kind, sensor, track, time, label, candidates, details, channel = details.channel }, clock) {
  let says = label ?? "unknown",
    origin = channel == null ? `${sensor} · track ${track}` : f.place({ sensor, channel });
  if (kind === "passage") says = h("a", { href: passageLink(track), "data-key": track }, f.heard(details));
  if (kind === "track") says = details.speed_kn == null ? "followed" : `${f.number(details.speed_kn, 1)} kn`;
  if (kind === "ais") [says, origin] = [[label, `MMSI ${track}`].filter(Boolean).join(", "), sensor];
  const sure = label != null && candidates.find((candidate) => candidate.label === label);
  return h(
    "li",
    null,
    h("span.kind", null, f.KINDS[kind] ?? kind),
    h("span", null, says, h(".soft.small", null, `${f.clockTime(time, clock)} · ${origin}`)),
    h("span.p", null, sure && f.percent(sure.p)),
  );
}

function contactName({ id, type, name, mmsi }) {
  return name ?? (mmsi ? `MMSI ${mmsi}` : `${type === "unassigned" ? "Report" : "Contact"} ${id.slice(0, 6)}`);
}

function rivalLink(rival, n) {
  const text = contactName(rival) + (rival.name && rival.mmsi ? ` (MMSI ${rival.mmsi})` : "");
  return [n > 0 && " or ", h("a", { href: `#/contacts/${encodeURIComponent(rival.id)}`, "data-key": rival.id }, text)];
}

export function contactCard(contact) {
  // A class that rests on one piece of evidence only repeats it.
  const pieces = ({ kinds }) => contact.evidence.filter((piece) => kinds.includes(piece.kind)).length;
  const joint = contact.classes.filter((found) => found.label != null && pieces(found) > 1);
  const disputes = contact.classes.flatMap((found) => Object.entries(found.disagreement));
  return h(
    "article.card.contact",
    null,
    h(
      ".spread",
      null,
      h("b", null, contactName(contact)),
      h(
        "span",
        null,
        contact.dark && chip("No AIS", "bad"),
        contact.disagreement && chip("Sensors disagree", "warm"),
        contact.type === "unassigned" && chip("Unassigned"),
        contact.state === "open" && chip("Open", "good"),
      ),
    ),
    h(
      ".soft.small",
      null,
      f.began(contact),
      ` to ${f.clockTime(contact.time + contact.duration_s, contact.start != null)}`,
      contact.start != null && ` ${f.zone}`,
      contact.name && contact.mmsi && ` · MMSI ${contact.mmsi}`,
      contact.position && ` · ${f.position(contact.position)}`,
      contact.speed_kn != null && ` · ${f.number(contact.speed_kn, 1)} kn`,
      contact.course_deg != null && ` · course ${f.number(contact.course_deg)}°`,
    ),
    joint.map((found) => odds(`Combined: ${found.label}`, found.candidates.find((one) => one.label === found.label).p)),
    disputes.length > 0 && h("p.small", null, disputes.map(([sensor, label]) => `${sensor} says ${label}`).join("; ")),
    contact.rivals?.length > 0 && h("p.small", null, "Could be ", contact.rivals.map(rivalLink)),
    h(
      "ul.evidence",
      { "aria-label": "Evidence" },
      contact.evidence.map((piece) => evidenceRow(piece, contact.start != null)),
    ),
  );
}
