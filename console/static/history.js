// The History view. What is chosen lives in the address, so that it survives a reload and can be sent on.

import { get, poll, query } from "./api.js";
import { code, empty, field, h, pager, put, select, show } from "./dom.js";
import * as f from "./format.js";
import { leftOut, passageTable, totals, unplacedReviews } from "./listing.js";
import { PAGE, takeLastRow } from "./steps.js";
import { Timeline } from "./timeline.js";

const FILTERS = ["sensor", "channel", "clock", "since", "until", "ais", "blades", "cue", "review", "text"];
const PERIODS = [
  ["Last hour", 3600],
  ["Day", 86400],
  ["Week", 7 * 86400],
  ["Month", 30 * 86400],
  ["All", null],
];
const TYPING_MS = 300;
// However large the store, an open page asks for at most half a percent of one core.
const REST = 200;

/** The browser's own zone comes first, after UTC, and the address may name one that the list lacks. */
function zoneOptions() {
  const names = new Set([
    "UTC",
    Intl.DateTimeFormat().resolvedOptions().timeZone,
    f.zone,
    ...Intl.supportedValuesOf("timeZone"),
  ]);
  return [...names].map((name) => [name === "UTC" ? "" : name, name]);
}

export function historyView(main, { signal, values }) {
  let chosen = values,
    lastRow = takeLastRow(values),
    channels = [],
    clock = true,
    firstLane = 0,
    typing;
  if (lastRow) chosen.offset = lastRow.offset - (lastRow.offset % PAGE) || null;
  const filters = () => Object.fromEntries([...FILTERS, "timezone"].map((name) => [name, chosen[name]]));
  const keepInAddress = () => history.replaceState(null, "", `#/history${query(chosen)}`);
  // Times within undated recordings are no dates, and must be asked for as such.
  const choosePeriod = (since, until) => change({ since, until, clock: clock ? null : "false" });
  const choice = (name, any, options) =>
    select({ name, onchange: (event) => change({ [name]: event.target.value }) }, [["", any], ...options]);
  const moment = (name) =>
    h("input", {
      name,
      type: "datetime-local",
      min: "1970-01-01T00:00",
      max: "9999-01-01T00:00",
      onchange: ({ target }) =>
        target.checkValidity() &&
        change({ [name]: target.value && Math.max(0, f.fromWallClock(target.valueAsNumber / 1000)) }),
    });
  const inputs = {
    text: h("input", {
      type: "search",
      placeholder: "Vessel, MMSI, file or note",
      oninput: ({ target }) => {
        clearTimeout(typing);
        typing = setTimeout(() => change({ text: target.value }), TYPING_MS);
      },
    }),
    since: moment("since"),
    until: moment("until"),
    ais: choice("ais", "Any", Object.entries(f.AIS)),
    blades: choice(
      "blades",
      "Any",
      [3, 4, 5, 6, 7].map((n) => [n, n]),
    ),
    cue: choice("cue", "Any", Object.entries(f.CUES)),
    timezone: select({ onchange: ({ target }) => change({ timezone: target.value }) }, zoneOptions()),
    review: choice("review", "Any", [["none", "Not reviewed"], ...Object.entries(f.VERDICTS)]),
  };
  const where = h("select", {
    name: "channel",
    onchange: ({ target }) => {
      const [sensor, channel] = JSON.parse(target.value);
      change({ sensor, channel });
    },
  });
  const period = ([text, length_s]) =>
    h(
      "button",
      {
        onclick: () => {
          const end = Math.ceil(Math.max(0, ...channels.map((one) => (one.clock === clock ? one.until : 0))));
          if (length_s) choosePeriod(Math.max(0, end - length_s), null);
          else change({ since: null, until: null, clock: null });
        },
      },
      text,
    );
  const clear = () => change(Object.fromEntries(FILTERS.map((name) => [name, null])));
  const turnLanes = (offset) => {
    firstLane = offset;
    refreshTotals();
  };
  const timeline = new Timeline(signal, (since, until) => choosePeriod(Math.max(0, since), until), turnLanes);
  const [figures, undated, list, pages, unplaced, fault] = [".figures", "", "", "", "", "p.fault"].map((tag) => h(tag));
  const report = h("a.button", { target: "_blank" }, "Report");
  const overview = h(
    "section.panel",
    { hidden: true },
    h(
      ".spread",
      null,
      h("h2", null, "Timeline"),
      h(".joined", { role: "group", "aria-label": "Period" }, PERIODS.map(period)),
    ),
    timeline.element,
  );
  put(
    main,
    h(
      ".spread.title",
      null,
      h("h1", null, "History"),
      h(".actions", null, h("a.button", { href: "api/reviews.zip", download: true }, "Export reviews"), report),
    ),
    figures,
    undated,
    overview,
    h(
      "section.panel",
      null,
      h(
        ".filters",
        { role: "search" },
        field("Search", inputs.text),
        field("Channel", where),
        field("AIS", inputs.ais),
        field("Blades", inputs.blades),
        field("Review", inputs.review),
        field("Heard by", inputs.cue),
        field("From", inputs.since),
        field("To", inputs.until),
        field("Time zone", inputs.timezone),
      ),
      fault,
      list,
      pages,
    ),
    unplaced,
  );

  function reflect() {
    for (const [name, input] of Object.entries(inputs)) {
      const value = chosen[name] ?? "",
        timed = input.type === "datetime-local";
      if (input === document.activeElement) continue;
      input.value = input.disabled
        ? ""
        : timed && value !== ""
          ? f.wallClock(Number(value) || Date.parse(value) / 1000 || 0).slice(0, 16)
          : value;
    }
    where.value = JSON.stringify([chosen.sensor ?? null, chosen.channel == null ? null : Number(chosen.channel)]);
    report.href = `report${query(filters())}`;
  }

  function change(changes) {
    if (signal.aborted) return;
    chosen = { ...chosen, offset: null, ...changes };
    f.useZone(chosen.timezone);
    keepInAddress();
    reflect();
    refreshList();
    if (Object.keys(filters()).some((name) => name in changes)) turnLanes(0);
  }

  /** Put the keyboard on the row that was last opened or, if its review took it off the list, where it was. */
  function returnToRow({ id, offset }) {
    const links = [...list.querySelectorAll("tbody a")];
    const link = links.find((one) => one.dataset.key === id) ?? links[Math.min(offset % PAGE, links.length - 1)];
    link?.focus({ preventScroll: true });
    link?.scrollIntoView({ block: "center" });
  }

  const nothing = (filtered) =>
    filtered
      ? empty("No passage fits these filters", h("button", { onclick: clear }, "Clear the filters"))
      : empty(
          "No passages yet",
          "Each vessel that is heard will be listed here. To analyse recordings, run ",
          code("wakeline analyze FOLDER --out DIR"),
          ".",
        );
  let showedTotals;
  const totalsShown = new Promise((resolve) => (showedTotals = resolve));
  const polling = { everyMs: 5000, rest: REST, signal };
  const refreshList = poll(
    async () => {
      const page = await get("passages", chosen);
      if (signal.aborted) return;
      // Reviews may have emptied the last page.
      if (page.offset > 0 && page.offset >= page.total)
        return change({ offset: Math.max(0, page.offset - PAGE) || null });
      fault.textContent = "";
      show(list, [page.items, chosen], () =>
        page.items.length ? passageTable(page.items, chosen, change) : nothing(FILTERS.some((name) => chosen[name])),
      );
      show(pages, { ...page, items: null }, () =>
        pager(page, "Passages", (offset) => {
          change({ offset });
          list.scrollIntoView({ block: "start" });
        }),
      );
      // The timeline, above the list, moves the row when it appears.
      if (lastRow) await totalsShown.then(() => returnToRow(lastRow));
      lastRow = null;
    },
    { ...polling, failed: (error) => (fault.textContent = error.message.replace("query: ", "")) },
  );
  const refreshTotals = poll(async () => {
    const asked = [get("summary", filters()), get("timeline", { ...filters(), offset: firstLane })];
    const [summary, times] = await Promise.all(asked).finally(() => setTimeout(showedTotals));
    if (signal.aborted) return;
    channels = summary.channels;
    clock = times.clock;
    show(undated, summary.undated, () => leftOut(summary, () => change({ since: null, until: null, clock: "false" })));
    show(unplaced, [summary.unplaced_reviews, f.zone], ([kept]) => kept.length > 0 && unplacedReviews(kept));
    overview.hidden = !channels.length;
    show(figures, summary, totals);
    show(
      where,
      channels.map(({ sensor, channel }) => [sensor, channel]),
      (keys) =>
        [[null, null], ...keys].map(([sensor, channel]) =>
          h(
            "option",
            { value: JSON.stringify([sensor, channel]) },
            sensor == null ? "All" : f.place({ sensor, channel }),
          ),
        ),
    );
    timeline.show(times, chosen.review === "rejected");
    for (const input of [inputs.since, inputs.until]) input.disabled = channels.length > 0 && !times.clock;
    reflect();
  }, polling);
  reflect();
  keepInAddress();
}
