// The Soundscape view. The channel and the period live in the address, so Back undoes a zoom.

import { get, poll, query } from "./api.js";
import { bandChart } from "./bands.js";
import { passageLink } from "./cards.js";
import { empty, h, panel, put, select, show } from "./dom.js";
import * as f from "./format.js";
import { longTerm } from "./longterm.js";

const LENGTHS = { Hour: 3600, Day: 86400, Week: 7 * 86400, Month: 30 * 86400, Year: 365 * 86400 };
const SERIES = ["sensor", "channel", "clock", "calibrated"];
// A new spectrum comes once a minute, and an open page asks for at most a fiftieth of one core.
const POLLING = { everyMs: 60_000, rest: 50 };

// Years of minutes may take a small machine this long, and asking again would only add to its work.
const STATISTICS_MS = 600_000;

const pick = (values, names) => Object.fromEntries(names.map((name) => [name, values[name]]));
const go = (values) => (location.hash = `#/soundscape${query(values)}`);
const seriesName = (one) => f.place(one) + (one.calibrated ? "" : ", not calibrated") + (one.clock ? "" : ", undated");

function controls({ series, chosen, period }, values) {
  const key = (one) => JSON.stringify(pick(one, SERIES));
  const onchange = ({ target }) => go({ ...JSON.parse(target.value), timezone: values.timezone });
  const which = select(
    { "aria-label": "Channel", onchange },
    series.map((one) => [key(one), seriesName(one)]),
  );
  which.value = chosen ? key(chosen) : "";
  const button = (text, changes) =>
    h("button", { "data-key": text, onclick: () => go({ ...values, ...changes }) }, text);
  const all = button("All", { since: null, until: null });
  if (!chosen) return [which, all];
  const [since, until] = period;
  const span = (begin, length_s) => ({
    ...pick(chosen, SERIES),
    since: Math.max(0, begin),
    until: Math.max(0, begin) + length_s,
  });
  const lengths = Object.entries(LENGTHS).map(([text, length_s]) => button(text, span(until - length_s, length_s)));
  const moves = [
    ["Earlier", -1],
    ["Later", 1],
  ].map(([text, way]) => button(text, span(since + way * (until - since), until - since)));
  return [which, h(".joined", { role: "group", "aria-label": "Period" }, lengths, all), h(".joined", null, moves)];
}

function percentilePanel({ percentiles, vessel, free }, unit, signal) {
  const hz = vessel.hz.length > free.hz.length ? vessel.hz : free.hz;
  const row = (kind, percentile) => hz.map((_, band) => kind.level_db[percentiles.indexOf(percentile)][band] ?? null);
  const line = (kind, text, tone) =>
    kind.minutes > 0 && {
      label: `${f.counted(kind.minutes, "minute")} ${text}`,
      tone,
      values: row(kind, 50),
      spread: [row(kind, 5), row(kind, 95)],
    };
  const lines = [line(vessel, "with a vessel", "warm"), line(free, "without", "sea")].filter(Boolean);
  const title = "Spectra with and without vessels";
  const remark = h("p.soft.small", null, "The median, shaded from the 5th to the 95th percentile.");
  return panel(title, bandChart({ title, unit, hz, lines }, signal), remark);
}

function sharePanel({ hz, energy_share, time_share }, signal) {
  const lines = [
    {
      label: "Of the band's energy",
      tone: "warm",
      values: energy_share.map((share) => share && 100 * share),
      points: true,
    },
    { label: "Of the time", tone: "soft", values: hz.map(() => 100 * time_share), dashed: true },
  ];
  const title = "The vessels' share";
  const remark = "Vessels make a band louder where the solid line is above the dashed one.";
  return panel(
    title,
    bandChart({ title, unit: "Percent that lies within passages", hz, lines, range: [0, 100] }, signal),
    h("p.soft.small", null, remark),
  );
}

export function soundscapeView(main, { signal, values }) {
  const [actions, summary, picture, statistics] = [".actions", "p.soft.small.period", "", ".halves"].map((tag) =>
    h(tag),
  );
  put(main, h(".spread.title", null, h("h1", null, "Soundscape"), actions), summary, picture, statistics);

  function draw(view) {
    const { chosen, period, cause } = view;
    if (!view.picture) return empty("No spectra to show", cause ?? "Nothing was recorded in this period.");
    const list = {
      ...pick(chosen, ["sensor", "channel", "clock"]),
      since: period[0],
      until: period[1],
      timezone: values.timezone,
    };
    const [from, to] = period.map((time) => f.moment(time, chosen.clock));
    put(
      summary,
      `${from} to ${to}${chosen.clock ? ` ${f.zone}` : ""}. `,
      h("a", { href: `#/history${query(list)}` }, "List its passages"),
    );
    return longTerm(view.picture, chosen, {
      choose: (since, until) =>
        go({ ...values, ...pick(chosen, SERIES), since: Math.floor(since), until: Math.ceil(until) }),
      open: (id) => (location.hash = passageLink(id, list)),
    });
  }

  poll(
    async () => {
      const view = await get("soundscape", values);
      if (signal.aborted) return;
      show(actions, { ...view, picture: null }, () => view.series.length > 0 && controls(view, values));
      show(picture, view, draw);
      // They read every minute of the period, so they come after the picture.
      const figures = view.picture && (await get("soundscape/statistics", values, { timeoutMs: STATISTICS_MS }));
      if (signal.aborted || !figures?.share?.effort_s) return;
      show(statistics, figures, (_, replaced) => {
        const gone = AbortSignal.any([signal, replaced]);
        return [percentilePanel(figures, view.chosen.density_unit, gone), sharePanel(figures.share, gone)];
      });
    },
    {
      ...POLLING,
      signal,
      failed: (error) => show(picture, error.message, (text) => empty("This cannot be shown", `${text}.`)),
    },
  );
}
