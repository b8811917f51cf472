// The frame around the views: which one the address names.

import { chartView } from "./chart.js";
import { contactsView } from "./contacts.js";
import { put } from "./dom.js";
import { useZone } from "./format.js";
import { healthView } from "./health.js";
import { historyView } from "./history.js";
import { liveView } from "./live.js";
import { passageView } from "./passage.js";
import { soundscapeView } from "./soundscape.js";
import { onStation, watchStation } from "./station.js";

const VIEWS = new Map(
  Object.entries({
    live: liveView,
    history: historyView,
    passage: passageView,
    soundscape: soundscapeView,
    contacts: contactsView,
    chart: chartView,
    health: healthView,
  }),
);
const main = document.querySelector("main");
let leaving;

function route() {
  const [, name, id, search] = location.hash.match(/^#\/(\w+)\/?([^?]*)\??(.*)/) ?? [];
  if (!VIEWS.has(name)) return;
  if (leaving) {
    leaving.abort();
    if (!document.activeElement.closest("nav")) main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  leaving = new AbortController();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#/${name === "passage" ? "history" : name}` ? "page" : null;
  }
  document.title = `${name[0].toUpperCase()}${name.slice(1)} · Wakeline`;
  const values = Object.fromEntries(new URLSearchParams(search));
  if (!useZone(values.timezone)) delete values.timezone;
  VIEWS.get(name)(put(main), { signal: leaving.signal, id: decodeURIComponent(id), values });
}

addEventListener("hashchange", route);
route();
onStation(new AbortController().signal, ({ state }) => {
  if (!leaving)
    location.replace(["starting", "running", "elsewhere", "ended"].includes(state) ? "#/live" : "#/history");
});
watchStation();
