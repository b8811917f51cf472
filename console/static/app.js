// The frame around the views: which one the address names, and whether the server is there.

import { get, poll } from "./api.js";
import { contactsView } from "./contacts.js";
import { h, put, show } from "./dom.js";
import { healthView } from "./health.js";
import { historyView } from "./history.js";
import { liveView } from "./live.js";
import { passageView } from "./passage.js";

const VIEWS = new Map(
  Object.entries({
    live: liveView,
    history: historyView,
    passage: passageView,
    contacts: contactsView,
    health: healthView,
  }),
);
const STATES = {
  none: ["Stored results", ""],
  starting: ["Starting", "warm"],
  running: ["Live", "good"],
  elsewhere: ["Live", "good"],
  ended: ["Run ended", ""],
  unwell: ["A node is down", "warm"],
  lost: ["Reconnecting", "bad"],
};
const main = document.querySelector("main");
const byId = (id) => document.getElementById(id);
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
  VIEWS.get(name)(put(main), { signal: leaving.signal, id: decodeURIComponent(id), values });
}

function say(state, trouble = "") {
  show(byId("state"), state, () => [h(`i.dot.${STATES[state][1]}`), STATES[state][0]]);
  show(byId("trouble"), trouble, () => trouble);
  byId("trouble").hidden = !trouble;
}

addEventListener("hashchange", route);
route();
poll(
  async () => {
    const { state, store, temporary, run } = await get("health");
    if (!byId("trouble").hidden) document.dispatchEvent(new Event("reconnected"));
    say(
      state !== "ended" && run?.nodes.some((node) => ["restarting", "cut off"].includes(node.state)) ? "unwell" : state,
    );
    byId("store").textContent = temporary ? "" : store;
    byId("temporary").hidden = !temporary;
    if (!leaving) location.replace(state === "none" ? "#/history" : "#/live");
  },
  {
    everyMs: 3000,
    signal: new AbortController().signal,
    failed: (error) =>
      say(
        "lost",
        error.status === 401
          ? "The console's token has changed. Reload the page to give the new one."
          : `${error.message}. What is shown may be out of date; trying again.`,
      ),
  },
);
