// The History view. What is chosen lives in the address, so that it survives a reload and can be sent on.

import { get, poll, query } from "./api.js";
import { aisChip, passageLink, reviewChip } from "./cards.js";
import { chip, code, empty, field, h, pager, put, select, show } from "./dom.js";
import * as f from "./format.js";
import { Timeline } from "./timeline.js";

const FILTERS = ["sensor", "channel", "clock", "since", "until", "ais", "blades", "review", "text"];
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

/** The list last shown, so that a passage's page can step through it. */
export const lastList = { address: "#/history", ids: [] };

const COLUMNS = [
  ["Began (UTC)", "time", "", (p) => h("a", { href: passageLink(p.id), "data-key": p.id }, f.began(p))],
  ["Sensor", "sensor", "wide", f.place],
  [
    "Lasted",
    "duration_s",
    "number.wide",
    (p) => (p.state === "open" ? chip("Under way", "good") : f.duration(p.duration_s)),
  ],
  ["RPM", "shaft_hz", "number", (p) => beside(p, "shaft_hz", f.rpm)],
  ["Blades", "blades", "number", (p) => beside(p, "blades", f.number)],
  ["Sure", null, "number.wide", (p) => (p.blades && p.candidates.length ? f.percent(p.candidates[0].p) : "–")],
  ["Over background", "excess_db", "number.wide", (p) => (p.excess_db == null ? "–" : `${f.number(p.excess_db)} dB`)],
  ["Vessel", "vessel", "vessel", (p) => [f.vessel(p), aisChip(p), h("span.narrow", null, reviewChip(p))]],
  ["Review", null, "wide", reviewChip],
];

/** The machine's value, and after it the person's where that differs. */
function beside(passage, name, format) {
  const machine = format(passage[name]),
    person = passage.review?.[name] && format(passage.review[name]);
  return person && person !== machine
    ? [passage[name] && h("s.soft", null, machine), " ", h("b", null, person)]
    : machine;
}

function passageTable(items, chosen, change) {
  const sort = chosen.sort ?? "time",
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
      { onclick: (event) => event.target.closest("a") || (location.hash = passageLink(passage.id)) },
      COLUMNS.map(([, , classes, cell]) => h(`td.${classes}`, null, cell(passage))),
    );
  return h(
    ".scrolls",
    null,
    h("table.passages", null, h("thead", null, h("tr", null, COLUMNS.map(heading))), h("tbody", null, items.map(row))),
  );
}

function totals({ passages, effort_s, ais, review }) {
  const covered = (ais.none ?? 0) + (ais.matched ?? 0) + (ais.ambiguous ?? 0);
  const figure = (value, text) => h("div", null, h("b", null, value), h("span", null, text));
  return [
    figure(
      f.number(passages),
      `passage${passages === 1 ? "" : "s"}${review.rejected ? `, ${f.number(review.rejected)} of them rejected` : ""}`,
    ),
    figure(f.duration(effort_s), "listened"),
    figure(
      covered ? f.number(ais.none ?? 0) : "–",
      covered ? `without AIS, of ${f.number(covered)} checked` : "none checked against AIS",
    ),
    figure(f.number(passages - (review.unknown ?? 0)), "reviewed"),
  ];
}

export function historyView(main, { signal, values }) {
  let chosen = values,
    channels = [],
    typing;
  const filters = () => Object.fromEntries(FILTERS.map((name) => [name, chosen[name]]));
  const choice = (name, any, options) =>
    select({ name, onchange: (event) => change({ [name]: event.target.value }) }, [["", any], ...options]);
  const moment = (name) =>
    h("input", {
      name,
      type: "datetime-local",
      min: "1970-01-01T00:00",
      max: "9999-01-01T00:00",
      onchange: ({ target }) =>
        target.checkValidity() && change({ [name]: target.value && target.valueAsNumber / 1000 }),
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
          const end = Math.ceil(Math.max(0, ...channels.map((channel) => channel.until)));
          change({ since: length_s && Math.max(0, end - length_s), until: null });
        },
      },
      text,
    );
  const clear = () => change(Object.fromEntries(FILTERS.map((name) => [name, null])));
  const timeline = new Timeline(signal, (since, until) => change({ since: Math.max(0, since), until }));
  const [figures, list, pages, fault] = [".figures", "", "", "p.fault"].map((tag) => h(tag));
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
        field("From (UTC)", inputs.since),
        field("To (UTC)", inputs.until),
      ),
      fault,
      list,
      pages,
    ),
  );

  function reflect() {
    for (const [name, input] of Object.entries(inputs)) {
      const value = chosen[name] ?? "",
        timed = input.type === "datetime-local";
      if (input === document.activeElement) continue;
      input.value = input.disabled
        ? ""
        : timed && value !== ""
          ? f.iso(Number(value) || Date.parse(value) / 1000 || 0).slice(0, 16)
          : value;
    }
    where.value = JSON.stringify([chosen.sensor ?? null, chosen.channel == null ? null : Number(chosen.channel)]);
    report.href = `report${query(filters())}`;
    lastList.address = `#/history${query(chosen)}`;
  }

  function change(changes) {
    if (signal.aborted) return;
    chosen = { ...chosen, offset: null, ...changes };
    reflect();
    history.replaceState(null, "", lastList.address);
    refreshList();
    if (FILTERS.some((name) => name in changes)) refreshTotals();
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
  const polling = { everyMs: 5000, rest: REST, signal };
  const refreshList = poll(
    async () => {
      const page = await get("passages", chosen);
      fault.textContent = "";
      lastList.ids = page.items.map((passage) => passage.id);
      show(list, [page.items, chosen], () =>
        page.items.length ? passageTable(page.items, chosen, change) : nothing(query(filters()) || page.offset),
      );
      show(pages, { ...page, items: null }, () =>
        pager(page, "Passages", (offset) => {
          change({ offset });
          list.scrollIntoView({ block: "start" });
        }),
      );
    },
    { ...polling, failed: (error) => (fault.textContent = error.message.replace("query: ", "")) },
  );
  const refreshTotals = poll(async () => {
    const [summary, times] = await Promise.all([get("summary", filters()), get("timeline", filters())]);
    if (signal.aborted) return;
    channels = summary.channels;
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
    timeline.show(times);
    for (const input of [inputs.since, inputs.until]) input.disabled = channels.length > 0 && !times.clock;
    reflect();
  }, polling);
  reflect();
}
