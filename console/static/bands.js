// Levels against frequency on a logarithmic axis: percentile spectra, shares by band, and a ship's noise.

import { axisFont, colour, h, onWidth } from "./dom.js";
import { frequencyAxis } from "./pictures.js";

const HEIGHT = 240;

/** A band that has no neighbour gets no shading, so each point also has its spread as a stroke. */
function whiskers(plot, { tone, spread }) {
  const pen = plot.ctx;
  Object.assign(pen, { strokeStyle: `${colour(tone)}80`, lineWidth: devicePixelRatio }).setLineDash([]);
  pen.beginPath();
  plot.data[0].forEach((x, band) => {
    if (spread[0][band] == null) return;
    const [from, to] = spread.map((edge) => [plot.valToPos(x, "x", true), plot.valToPos(edge[band], "y", true)]);
    pen.moveTo(...from);
    pen.lineTo(...to);
  });
  pen.stroke();
}

/**
 * Each of `lines` has a `label`, a `tone` and its `values` for each of `hz`, null where unknown. It may have a
 * `spread` of [lower, upper] values to shade, be `dashed`, or have `points`. `range` fixes the upright axis.
 */
export function bandChart({ title, unit, hz, lines, range }, signal) {
  const chart = h(".chart", { role: "img", "aria-label": title });
  const axis = { stroke: () => colour("soft"), font: axisFont(), ticks: { show: false } };
  const grid = { stroke: () => colour("faint"), width: 1 };
  const series = [{}],
    data = [hz.map(Math.log)],
    bands = [];
  for (const { tone, values, spread = [], dashed, points = false } of lines) {
    const first = series.length;
    series.push(...spread.map(() => ({ stroke: "#0000", points: { show: false } })));
    if (spread.length) bands.push({ series: [first + 1, first], fill: () => `${colour(tone)}33` });
    series.push({ stroke: () => colour(tone), width: 1.6, dash: dashed ? [5, 4] : [], points: { show: points } });
    data.push(...spread, values);
  }
  const [low, high] = [data[0][0], data[0].at(-1)],
    { labels } = frequencyAxis(hz[0], hz.at(-1), true);
  const options = {
    series,
    bands,
    hooks: { draw: [(plot) => lines.forEach((line) => line.points && line.spread && whiskers(plot, line))] },
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range: [low, high] }, y: range ? { range } : {} },
    axes: [
      {
        ...axis,
        grid,
        size: 24,
        splits: () => labels.map(([at]) => low + at * (high - low)),
        values: () => labels.map(([, text]) => text),
      },
      { ...axis, grid, size: 44, space: 28 },
    ],
  };
  let plot;
  onWidth(chart, signal, (width) => {
    plot ??= new uPlot({ width, height: HEIGHT, ...options }, data, chart);
    plot.setSize({ width, height: HEIGHT });
  });
  signal.addEventListener("abort", () => plot?.destroy());
  const key = ({ label, tone }) => h("span", null, h("i.key", { style: { background: `var(--${tone})` } }), label);
  return h(
    ".bands",
    null,
    h(".spread.small.soft", null, h("span", null, unit), h(".keys", null, lines.map(key))),
    chart,
  );
}
