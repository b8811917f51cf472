// A long-term spectrogram with its passages marked. Dragging chooses a period, and a click opens a passage.

import { h } from "./dom.js";
import * as f from "./format.js";
import { decodeRow, paintShades } from "./paint.js";
import { frequencyAxis, labelsAt } from "./pictures.js";

// A press that moves less than this is a click. One this near a passage opens it.
const DRAG_PX = 5;
const LEAST_PERIOD_S = 600;

function timeLabels({ since, step_s, passages }, clock) {
  const length_s = step_s * passages.length;
  const text = (time) => {
    if (!clock) return f.clockTime(time, false);
    return length_s > 7 * 86400 ? f.day(time) : `${f.day(time, false)} ${f.clockTime(time).slice(0, 5)}`;
  };
  return [0.12, 0.5, 0.88].map((at) => [at, text(since + at * length_s)]);
}

/** `choose(since, until)` takes a period that was dragged out, and `open(id)` a passage that was clicked. */
export function longTerm(picture, { clock, density_unit }, { choose, open }) {
  const { since, step_s, passages } = picture;
  const canvas = h("canvas", { role: "img", "aria-label": "Long-term spectrogram: time across, frequency up" });
  paintShades(canvas, picture.shades.map(decodeRow));
  const marks = h("canvas.heard", { width: passages.length, height: 1 }),
    pen = marks.getContext("2d");
  pen.fillStyle = "#ffb454";
  passages.forEach((id, column) => id && pen.fillRect(column, 0, 1, 1));

  const chosen = h(".chosen", { hidden: true });
  const share = (event) => {
    const box = canvas.getBoundingClientRect();
    return Math.min(Math.max((event.clientX - box.left) / box.width, 0), 1);
  };
  const timeAt = (event) => since + share(event) * step_s * passages.length;
  const passageAt = (event) => {
    const column = Math.floor(share(event) * passages.length),
      reach = Math.floor((DRAG_PX * passages.length) / canvas.clientWidth);
    const near = Array.from({ length: reach + 1 }, (_, away) => passages[column - away] ?? passages[column + away]);
    return near.find(Boolean);
  };
  let down;
  const pointer = {
    onpointerdown: (event) => {
      down = event;
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onpointermove: (event) => {
      event.currentTarget.style.cursor = passageAt(event) ? "pointer" : "crosshair";
      readout.textContent = f.moment(timeAt(event), clock);
      if ((chosen.hidden = !down)) return;
      const [left, right] = [share(down), share(event)].sort((a, b) => a - b);
      Object.assign(chosen.style, { left: `${100 * left}%`, right: `${100 - 100 * right}%` });
    },
    onpointerup: (event) => {
      if (!down) return;
      const [begin, end] = [timeAt(down), timeAt(event)].sort((a, b) => a - b);
      if (Math.abs(event.clientX - down.clientX) >= DRAG_PX) choose(begin, Math.max(end, begin + LEAST_PERIOD_S));
      else if (passageAt(event)) open(passageAt(event));
    },
    onlostpointercapture: () => ([down, chosen.hidden] = [null, true]),
  };
  const readout = h("output", null, `Each column is ${f.duration(step_s)}. Drag to zoom, or click a passage.`);
  const { labels } = frequencyAxis(picture.low_hz, picture.high_hz, true);
  const scale = [f.number(picture.low_db), h("i.ramp"), `${f.number(picture.high_db)} ${density_unit}`];
  return h(
    "section.scope.picture.long",
    null,
    h("header", null, h("h2", null, "Long-term spectrogram"), h(".legend.scale", null, scale)),
    h(
      ".falls",
      pointer,
      h(
        ".times",
        { "aria-hidden": "true" },
        labelsAt(
          "top",
          labels.map(([up, text]) => [1 - up, text]),
        ),
      ),
      marks,
      canvas,
      chosen,
      h(".across", { "aria-hidden": "true" }, labelsAt("left", timeLabels(picture, clock))),
    ),
    h("footer", null, h("span", null, h("i.key.marked"), "Vessel heard"), readout),
  );
}
