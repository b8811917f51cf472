// Passages, radar profiles and contacts, as several views show them.

import { chip, h, svg } from "./dom.js";
import * as f from "./format.js";

export const passageLink = (id) => `#/passage/${encodeURIComponent(id)}`;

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
export function reading({ shaft_hz, blades, line_hz, blade_hz }) {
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
      h("span", null, passage.stationary && chip("Stationary"), aisChip(passage), reviewChip(passage)),
    ),
    reading(passage),
    best && odds(passage.blades ? "How sure" : `Perhaps ${f.propeller(best)}`, best.p),
    h(
      ".soft.small",
      null,
      `${f.place(passage)} · from ${f.clockTime(passage.time, passage.start != null)}`,
      ` · ${f.duration(passage.duration_s)}`,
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

function evidenceRow({ kind, sensor, track, label, candidates, details }) {
  let says = label ?? (kind === "ais" ? `MMSI ${track}` : "unknown");
  if (kind === "passage") {
    const text = details.shaft_hz ? f.propeller(details) : `lines ${f.hertz(details.line_hz)} apart`;
    says = h("a", { href: passageLink(track), "data-key": track }, text);
  }
  const sure = label != null && candidates.find((candidate) => candidate.label === label);
  return h(
    "li",
    null,
    h("span.kind", null, f.KINDS[kind] ?? kind),
    h("span", null, says, h("span.soft.small", null, ` · ${sensor}`)),
    h("span.p", null, sure && f.percent(sure.p)),
  );
}

export function contactCard(contact) {
  const named = contact.evidence
    .map((piece) => (piece.kind === "ais" ? piece.label : piece.details.ais?.name))
    .find(Boolean);
  // A verdict that rests on one piece of evidence only repeats it.
  const pieces = ({ kinds }) => contact.evidence.filter((piece) => kinds.includes(piece.kind)).length;
  const joint = contact.classes.filter((found) => found.label != null && pieces(found) > 1);
  const disputes = contact.classes.flatMap((found) => Object.entries(found.disagreement));
  return h(
    "article.card.contact",
    null,
    h(
      ".spread",
      null,
      h("b", null, named ?? `Contact ${contact.id.slice(0, 6)}`),
      h(
        "span",
        null,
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
      contact.position && ` · ${f.position(contact.position)}`,
    ),
    joint.map((found) => odds(`Together: ${found.label}`, found.candidates.find((one) => one.label === found.label).p)),
    disputes.length > 0 && h("p.small", null, disputes.map(([sensor, label]) => `${sensor} says ${label}`).join("; ")),
    contact.could_be?.length > 0 &&
      h("p.small", null, `Could be ${contact.could_be.map((id) => id.slice(0, 6)).join(" or ")}`),
    h("ul.evidence", { "aria-label": "Evidence" }, contact.evidence.map(evidenceRow)),
  );
}
