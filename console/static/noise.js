// The noise of a passage's ship, beside that of an average ship of its kind.

import { bandChart } from "./bands.js";
import { facts, h, panel } from "./dom.js";
import * as f from "./format.js";

const TITLE = "The ship's noise";

function line(label, tone, values, deviations) {
  const shifted = (sign) => values.map((db, n) => (db == null ? null : db + sign * deviations[n]));
  return { label, tone, values, spread: [shifted(-1), shifted(1)], points: true };
}

/** The panel for a passage's `noise` field. */
export function noisePanel(noise, signal) {
  if (noise.withheld) return panel(TITLE, h("p.soft", null, `Not measured: ${noise.withheld}.`));
  const lines = [
    line("Radiated level", "sea", noise.radiated_db, noise.radiated_sd_db),
    line("Source level", "warm", noise.source_db, noise.source_sd_db),
    { label: "JOMOPANS-ECHO source level", tone: "soft", values: noise.reference_db, dashed: true },
  ].filter(({ values }) => values.some((db) => db != null));
  const over = noise.over_reference_db;
  return panel(
    TITLE,
    facts([
      ["Radiated level", `${f.number(noise.broadband_db, 1)} dB re 1 µPa m, over the bands shown`],
      ["Class", noise.ship_class],
      ["Over the reference", over != null && `${over > 0 ? "+" : ""}${f.number(over, 1)} dB`],
    ]),
    bandChart({ title: TITLE, unit: "dB re 1 µPa m, by decidecade band", hz: noise.hz, lines }, signal),
    h(
      "p.soft.small",
      null,
      "Shading is one standard uncertainty. The measurement is opportunistic, and does not follow ISO 17208.",
    ),
  );
}
