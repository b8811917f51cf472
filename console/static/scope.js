// A DEMON spectrum above its waterfall, with the tracked harmonics and a harmonic cursor.

import { axisFont, h, onWidth, put, select } from "./dom.js";
import * as f from "./format.js";
import { paint } from "./paint.js";

// The plot's margins in pixels, which views.css repeats for the waterfall and the marks.
const LEFT = 60,
  RIGHT = 20;
const RANGES_HZ = [15, 25, 40, 60, 100, 150];
// "Auto" shows this many lines of the widest comb, and two blade lines.
const LINES_SHOWN = 9;
// A tracked comb is marked to this harmonic or its third blade line. The cursor goes farther.
const TRACKED_HARMONICS = 12,
  CURSOR_HARMONICS = 60;
const GRAB_PX = 7;
// Harmonics that lie closer than this leave no room to click between them, so none is grabbed.
const GRABBED_APART_PX = 3 * GRAB_PX;

export class Scope {
  constructor(title, signal) {
    this.cursor = h("input", {
      type: "number",
      min: 0,
      step: "any",
      placeholder: "off",
      oninput: () => this.markCursor(),
    });
    this.cursor.addEventListener("keydown", (event) => this.nudge(event));
    this.readout = h("output");
    this.range = select({ onchange: () => this.draw() }, [
      ["", "Auto"],
      ...RANGES_HZ.map((hz) => [hz, `${hz} Hz`]),
      [Infinity, "All"],
    ]);
    this.legend = h(".legend");
    this.warning = h("span.chip.bad", { hidden: true });
    this.chart = h(".chart");
    this.canvas = h("canvas", { role: "img", "aria-label": "DEMON waterfall: frequency across, time down" });
    this.times = h(".times", { "aria-hidden": "true" });
    this.tracked = h(".marks.tracked", { "aria-hidden": "true" });
    this.comb = h(".marks.comb", { onpointerdown: (event) => this.grab(event) });
    this.falls = h(".falls", null, this.times, this.canvas);
    this.element = h(
      "section.scope",
      null,
      h("header", null, h("h2", null, title, " ", this.warning), this.legend),
      h(".plots", null, this.chart, this.falls, this.tracked, this.comb),
      h(
        "footer",
        null,
        h("label", null, "Harmonic cursor ", this.cursor, " Hz"),
        this.readout,
        h("label", null, "Range ", this.range),
      ),
    );
    onWidth(this.chart, signal, () => this.draw());
    signal.addEventListener("abort", () => this.plot?.destroy());
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.setCursor(0), { signal });
    this.markCursor();
  }

  /**
   * `level_db` in bins of `step_hz`; `rows` of quarter dB up to `rows_hz`, top first; `times` as [share down, text];
   * `combs` as { hz, blades, tone }.
   */
  show(data) {
    this.data = data;
    this.draw();
  }

  /** Say what is wrong with the picture, or with no text that nothing is. One that is `stale` is dimmed. */
  warn(text, stale = false) {
    put(this.warning, text).hidden = !text;
    this.element.classList.toggle("stale", stale);
  }

  setCursor(hz) {
    this.cursor.value = hz > 0 ? Number(hz.toFixed(3)) : "";
    this.markCursor();
  }

  draw() {
    const width = this.chart.clientWidth;
    if (!this.data || !width) return;
    const { level_db, step_hz, rows, rows_hz, times, combs } = this.data;
    const wanted = Math.max(25, ...combs.map(({ hz, blades }) => hz * Math.max(LINES_SHOWN, 2.05 * (blades ?? 0))));
    const chosen = Number(this.range.value) || (combs.length ? (RANGES_HZ.find((hz) => hz >= wanted) ?? Infinity) : 60);
    this.topHz = Math.min(chosen, level_db.length * step_hz, rows.length ? rows_hz : Infinity);
    const shown = Array.from(level_db.slice(0, Math.ceil(this.topHz / step_hz) + 1));
    const size = { width, height: this.chart.clientHeight };
    this.plot ??= new uPlot({ ...size, ...this.options() }, [[], []], this.chart);
    this.plot.setSize(size);
    this.plot.setData([shown.map((_, bin) => bin * step_hz), shown]);
    this.falls.hidden = !rows.length;
    if (rows.length)
      paint(this.canvas, rows, this.topHz / rows_hz, Math.round((width - LEFT - RIGHT) * devicePixelRatio));
    put(
      this.times,
      times.map(([down, text]) => h("span", { style: { top: `${100 * down}%` } }, text)),
    );
    put(
      this.tracked,
      combs.map(({ hz, blades, tone }, n) =>
        this.harmonics(
          hz,
          Math.max(TRACKED_HARMONICS, 3 * blades || 0),
          !n,
          (order) => `tone${tone}.${order % blades === 0 ? "blade" : ""}`,
        ),
      ),
    );
    put(
      this.legend,
      combs.length
        ? combs.map(({ hz, blades, tone }) =>
            h(
              `span.tone${tone}`,
              null,
              blades ? `Shaft ${f.hertz(hz)}, blade rate ${f.hertz(hz * blades)}` : `Lines ${f.hertz(hz)} apart`,
            ),
          )
        : "No comb tracked",
    );
    this.markCursor();
  }

  options() {
    const axis = { stroke: "#93a9b8", font: axisFont(), ticks: { stroke: "#2a4155", size: 4 }, gap: 3 };
    const labelled = (unit) => (_, values) => values.map((value) => `${value} ${unit}`);
    return {
      padding: [20, RIGHT, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: {
        x: { time: false, range: () => [0, this.topHz] },
        y: { range: (_, low, high) => [0, Math.max(10, 5 * Math.ceil((high ?? 0) / 5))] },
      },
      axes: [
        { ...axis, size: 24, space: 64, grid: { show: false }, values: labelled("Hz") },
        { ...axis, size: LEFT, space: 26, grid: { stroke: "#16293a", width: 1 }, values: labelled("dB") },
      ],
      series: [{}, { stroke: "#c9f0ee", fill: "#3cbeaa30", width: 1.2, points: { show: false } }],
    };
  }

  harmonics(hz, most, numbered, classes) {
    const count = hz > 0 ? Math.min(most, Math.floor(this.topHz / hz)) : 0;
    const every = Math.ceil((20 * this.topHz) / hz / this.comb.clientWidth);
    return Array.from({ length: count }, (_, n) =>
      h(
        `i.${classes(n + 1)}`,
        { style: { left: `${(100 * (n + 1) * hz) / this.topHz}%` } },
        numbered && (n + 1) % every === 0 && h("span", null, n + 1),
      ),
    );
  }

  markCursor() {
    const hz = this.cursor.valueAsNumber;
    put(this.comb, this.topHz && this.harmonics(hz, CURSOR_HARMONICS, true, () => ""));
    this.readout.textContent =
      hz > 0 ? `${f.rpm(hz)} RPM, if this is the shaft` : "Click a line, then drag any harmonic";
  }

  nudge(event) {
    const way = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!way) return;
    event.preventDefault();
    const from = this.cursor.valueAsNumber;
    this.setCursor(from ? from + way * (event.shiftKey ? 0.1 : 0.01) : (this.data?.combs[0]?.hz ?? 1));
  }

  /** A press on one of the cursor's harmonics drags that one, which tunes finely. Elsewhere it sets the first. */
  grab(down) {
    const box = this.comb.getBoundingClientRect(),
      hzPerPx = this.topHz / box.width;
    const hzAt = (event) => Math.min(Math.max(event.clientX - box.left, 1), box.width) * hzPerPx;
    const spacing = this.cursor.valueAsNumber,
      nearest = Math.round(hzAt(down) / spacing);
    const grabbable = spacing >= GRABBED_APART_PX * hzPerPx && nearest > 0 && nearest <= CURSOR_HARMONICS;
    const order = grabbable && Math.abs(nearest * spacing - hzAt(down)) < GRAB_PX * hzPerPx ? nearest : 1;
    const move = (event) => this.setCursor(hzAt(event) / order);
    this.comb.setPointerCapture(down.pointerId);
    this.comb.onpointermove = move;
    this.comb.onlostpointercapture = () => (this.comb.onpointermove = null);
    // A finger that lands here may only be scrolling.
    if (down.pointerType === "mouse") move(down);
    else this.comb.onpointerup = move;
  }
}
