// The state of the station. The page asks for it in one place, so that the header and every view agree.

import { get, poll } from "./api.js";
import { h, show } from "./dom.js";
import * as f from "./format.js";

const MOST_TROUBLES = 3;
const STATES = {
  none: ["Stored results", ""],
  starting: ["Starting", "warm"],
  running: ["Live", "good"],
  elsewhere: ["Live", "good"],
  ended: ["Run ended", ""],
};
// Gravest first. The header names the first that holds.
const TROUBLES = {
  failed: "Run failed",
  lost: "Run lost",
  node: "A node is down",
  quiet: "A feed is quiet",
  silent: "A channel is silent",
  rate: "Check the rate",
  behind: "Falling behind",
  loss: "Sound is being lost",
};
// Under these, hearing no vessel says nothing of the sea.
const DEAFENING = ["failed", "lost", "node", "quiet", "silent", "behind"];

const byId = (id) => document.getElementById(id);
const changes = new EventTarget();
/** The last answer of `api/health`, or null before the first. */
export let station = null;

/** Call `draw(station)` with what is known and with each new answer, until `signal` aborts. */
export function onStation(signal, draw) {
  changes.addEventListener("change", () => draw(station), { signal });
  if (station) draw(station);
}

/** The state in a few words, and its tone. */
export function headline({ state, troubles }) {
  if (!troubles.length) return STATES[state];
  const gravest = Object.keys(TROUBLES).find((kind) => troubles.some((trouble) => trouble.kind === kind));
  return [TROUBLES[gravest] ?? "Trouble", "bad"];
}

export const isLive = ({ state }) => state === "running" || state === "elsewhere";
export const deafening = (troubles) => troubles.filter(({ kind }) => DEAFENING.includes(kind));
export const troubleText = ({ text, lasted_s }) =>
  lasted_s == null ? text : `${text} (${f.duration(lasted_s)} so far)`;

/** The troubles that concern a channel, or its whole sensor. */
export const troublesOf = ({ sensor, channel }, troubles) =>
  troubles.filter((one) => one.sensor === sensor && (!one.channels.length || one.channels.includes(channel)));

function showHeader([text, tone], unreachable = "") {
  show(byId("state"), text, () => [h(`i.dot.${tone}`), text]);
  show(byId("trouble"), unreachable, () => unreachable);
  byId("trouble").hidden = !unreachable;
}

function showTroubles(troubles) {
  const more = troubles.length - MOST_TROUBLES;
  show(byId("troubles"), troubles, () => [
    troubles.slice(0, MOST_TROUBLES).map((trouble) => h("p", null, troubleText(trouble))),
    more > 0 && h("a", { href: "#/health", "data-key": "more" }, `and ${f.number(more)} more`),
  ]);
  byId("troubles").hidden = !troubles.length;
}

/** Keep the header and the banners true for as long as the page is open. */
export function watchStation() {
  const failed = (error) => {
    const text =
      error.status === 401
        ? "The console's token has changed. Reload the page to give the new one."
        : `${error.message}. What is shown may be out of date; trying again.`;
    showHeader(["Reconnecting", "bad"], text);
    showTroubles([]);
  };
  poll(
    async () => {
      station = await get("health");
      if (!byId("trouble").hidden) document.dispatchEvent(new Event("reconnected"));
      showHeader(headline(station));
      showTroubles(station.troubles);
      byId("store").textContent = station.temporary ? "" : station.store;
      byId("temporary").hidden = !station.temporary;
      changes.dispatchEvent(new Event("change"));
    },
    { everyMs: 1500, signal: new AbortController().signal, failed },
  );
}
