// Passages through time, and beneath them a lane for each channel: what was listened to, and what had a vessel.

import { axisFont, colour, h, onWidth, pager, put, show, unbroken } from "./dom.js";
import * as f from "./format.js";

// The plot's margins in pixels, which views.css repeats for the lanes.
const LEFT = 44,
  RIGHT = 26,
  HEIGHT = 150,
  LANE = 20;

function lane(channel, { step_s, since, until, time }) {
  const canvas = h("canvas", { width: time.length, height: LANE }),
    pen = canvas.getContext("2d");
  // The first and the last step may lie partly outside the period, which is no gap in effort.
  const length = (n) => Math.min(time[n] + step_s, until) - Math.max(time[n], since);
  for (const [values, name] of [
    [channel.effort_s, "listened"],
    [channel.present_s, "sea"],
  ]) {
    pen.fillStyle = colour(name);
    // However little it is, it shows.
    values.forEach((value, n) => value && pen.fillRect(n, LANE, 1, -Math.max(2, (LANE * value) / length(n))));
  }
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const missed = Math.max(0, until - since - sum(channel.effort_s));
  const gaps = missed >= 1 ? `${f.duration(missed)} not listened` : "no gap";
  const text = `${f.duration(sum(channel.effort_s))} listened, ${gaps}`;
  return h(".lane", null, h(".spread.small", null, unbroken(f.place(channel)), h("span.soft", null, text)), canvas);
}

export class Timeline {
  /** `choose(since, until)` is called when a period is dragged out, and `turn(offset)` for another page of lanes. */
  constructor(signal, choose, turn) {
    Object.assign(this, { choose, turn, pages: h(""), heard: h("span") });
    this.chart = h(".chart", { role: "img", "aria-label": "Passages through time" });
    this.lanes = h(".lanes");
    this.readout = h("span.soft.small");
    const key = (name, text) => h("span", null, h(`i.key.${name}`), text);
    this.element = h(
      ".timeline",
      null,
      h(
        ".spread",
        null,
        this.readout,
        h(
          ".keys.small.soft",
          null,
          key("present", this.heard),
          key("listened", "Listened"),
          key("gap", "Not listened"),
        ),
      ),
      this.chart,
      this.lanes,
      this.pages,
    );
    onWidth(this.chart, signal, () => this.draw());
    signal.addEventListener("abort", () => this.plot?.destroy());
  }

  show(data, ofRejected) {
    this.data = data;
    this.heard.textContent = ofRejected ? "Rejected sound" : "Vessel heard";
    this.element.hidden = !data.time.length;
    put(
      this.lanes,
      data.channels.map((channel) => lane(channel, data)),
    );
    const { total, offset, limit } = data;
    show(this.pages, { total, offset, limit }, (page) => pager(page, "The bars count all. Channels", this.turn));
    this.draw();
  }

  draw() {
    const width = this.chart.clientWidth;
    if (!this.data?.time.length || !width) return;
    const { time, passages, step_s } = this.data;
    // The plot keeps the ticks of the zone that it was made in.
    if (this.zone !== f.zone) this.plot = this.plot?.destroy();
    this.zone = f.zone;
    this.plot ??= new uPlot({ width, height: HEIGHT, ...this.options() }, [[], []], this.chart);
    this.plot.setSize({ width, height: HEIGHT });
    this.plot.setData([time.map((begin) => begin + step_s / 2), passages]);
    this.say(null);
  }

  say(step) {
    const { time, passages, step_s, clock } = this.data;
    this.readout.textContent =
      step == null
        ? `Passages begun in each ${f.duration(step_s).replace(".0", "")}. Drag to zoom.`
        : `From ${f.moment(time[step], clock)}: ${f.counted(passages[step], "passage")}`;
  }

  tick(time, every_s) {
    if (!this.data.clock) return f.clockTime(time, false);
    if (every_s > 20 * 86400) return f.day(time).replace(/^\d+ /, "");
    if (every_s >= 86400 || (time + f.ahead(time)) % 86400 === 0) return f.day(time, false);
    return f.clockTime(time).slice(0, every_s < 60 ? 8 : 5);
  }

  options() {
    const axis = { stroke: () => colour("soft"), font: axisFont(), ticks: { show: false } };
    const grid = { stroke: () => colour("faint"), width: 1 };
    const zoom = (plot) => {
      const { left, width } = plot.select;
      plot.setSelect({ width: 0, height: 0 }, false);
      if (width > 4) this.choose(Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + width, "x")));
    };
    return {
      padding: [10, RIGHT, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false } },
      tzDate: (time) => uPlot.tzDate(new Date(1000 * time), this.data.clock ? f.zone : "UTC"),
      hooks: { setSelect: [zoom], setCursor: [(plot) => this.say(plot.cursor.idx)] },
      scales: {
        x: { range: () => [this.data.time[0], this.data.time.at(-1) + this.data.step_s] },
        y: { range: (_, low, high) => [0, Math.max(2, high ?? 0)] },
      },
      axes: [
        {
          ...axis,
          grid,
          size: 24,
          space: 80,
          values: (_, times, __, ___, every_s) => times.map((t) => this.tick(t, every_s)),
        },
        { ...axis, grid, size: LEFT, space: 24, incrs: [1, 10, 100, 1e3, 1e4, 1e5].flatMap((n) => [n, 2 * n, 5 * n]) },
      ],
      series: [
        {},
        {
          fill: () => colour("sea"),
          width: 0,
          points: { show: false },
          paths: uPlot.paths.bars({ size: [0.85, 40, 3] }),
        },
      ],
    };
  }
}
