// The Health view: the graph drawn with each node's figures, and what has gone wrong lately.

import { get, poll } from "./api.js";
import { chip, code, empty, h, onWidth, panel, put, show, svg, table, unbroken } from "./dom.js";
import * as f from "./format.js";
import { headline, isLive, onStation, station, troubleText } from "./station.js";

const RECENT = 10;

/** Nodes in layers, each after its inputs. An edge that skips a layer gets a way through it, clear of the nodes. */
function layOut(nodes) {
  const placed = new Map(),
    layers = [],
    edges = [];
  const place = (item, depth) => ((layers[depth] ??= []).push(Object.assign(item, { depth })), item);
  const depths = new Map();
  for (const node of nodes)
    depths.set(node.name, Math.max(0, ...node.inputs.map((name) => (depths.get(name) ?? -1) + 1)));
  for (const node of nodes) {
    const item = place({ node, from: [], ways: [] }, depths.get(node.name));
    placed.set(node.name, item);
    for (const input of node.inputs.map((name) => placed.get(name)).filter(Boolean)) {
      const path = [input];
      for (let depth = input.depth + 1; depth < item.depth; depth++) {
        path.push((input.ways[depth] ??= place({ from: [path.at(-1)] }, depth)));
      }
      item.from.push(path.at(-1));
      edges.push([...path, item]);
    }
  }
  for (const layer of layers) {
    const pull = (item) => item.from.reduce((sum, other) => sum + other.rank, 0) / (item.from.length || 1);
    layer.sort((a, b) => pull(a) - pull(b)).forEach((item, n) => (item.rank = (n + 0.5) / layer.length));
  }
  return { layers, edges };
}

function nodeFigures(node) {
  const figure = (name, text, bad) => h(bad ? ".bad" : "", null, h("dt", null, name), h("dd", null, text));
  const quiet = node.state === "quiet",
    running = quiet || node.state === "running";
  return [
    h(
      ".spread",
      null,
      h("b", null, node.name),
      h(`i.dot.${{ running: "good", starting: "warm", finished: "" }[node.state] ?? "bad"}`),
    ),
    h(".soft.small", null, node.kind === node.name ? node.state : `${node.kind} · ${node.state}`),
    h(
      "dl",
      null,
      figure("Rate", running ? `${f.number(node.rate, node.rate < 10 ? 1 : 0)}/s` : "–"),
      figure("Lag", running ? f.duration(node.lag_s) : "–"),
      quiet && figure("Quiet", f.duration(node.quiet_s), true),
      figure("Drops", f.number(node.dropped), node.dropped),
      figure("Restarts", f.number(node.restarts), node.restarts),
    ),
  ];
}

class Drawing {
  constructor(signal) {
    this.element = h(".graph");
    onWidth(this.element, signal, () => this.connect());
  }

  show(nodes) {
    show(
      this.element,
      nodes.map(({ name, inputs }) => [name, inputs]),
      () => {
        Object.assign(this, layOut(nodes), { wires: svg("svg", { "aria-hidden": "true" }) });
        return [
          this.wires,
          this.layers.map((layer) =>
            h(
              ".layer",
              null,
              layer.map((item) => (item.box = h(item.node ? ".node" : ".way"))),
            ),
          ),
        ];
      },
    );
    const byName = new Map(nodes.map((node) => [node.name, node]));
    for (const { node, box } of this.layers.flat()) if (node) put(box, nodeFigures(byName.get(node.name)));
    this.connect();
  }

  connect() {
    if (!this.wires) return;
    const across = getComputedStyle(this.element).flexDirection === "row";
    const ends = ({ box: { offsetLeft: x, offsetTop: y, offsetWidth: width, offsetHeight: height } }) =>
      across
        ? [
            [x, y + height / 2],
            [x + width, y + height / 2],
          ]
        : [
            [x + width / 2, y],
            [x + width / 2, y + height],
          ];
    const curve = ([x0, y0], [x1, y1]) =>
      across
        ? `C${(x0 + x1) / 2} ${y0} ${(x0 + x1) / 2} ${y1} ${x1} ${y1}`
        : `C${x0} ${(y0 + y1) / 2} ${x1} ${(y0 + y1) / 2} ${x1} ${y1}`;
    put(
      this.wires,
      this.edges.map((path) => {
        const stops = path.map(ends),
          [x, y] = stops.at(-1)[0];
        stops.at(-1)[0] = across ? [x - 7, y] : [x, y - 7];
        const legs = stops
          .slice(1)
          .map(([entry, exit], n) => curve(stops[n][1], entry) + (n < stops.length - 2 ? `L${exit}` : ""));
        const head = across ? `L${x} ${y}m-5 -4l5 4l-5 4` : `L${x} ${y}m-4 -5l4 5l4 -5`;
        return svg("path", { d: `M${stops[0][1]}${legs.join("")}${head}` });
      }),
    );
  }
}

// Gaps and notices do not say whether their time is a clock's. No recording lasts ten years.
const when = ({ time }) => (time ? f.moment(time, time > 3e8) : "–");
const recent = (page, none, headings, cells) =>
  page.total
    ? [
        table(headings, page.items.map(cells)),
        page.total > RECENT && h("p.soft.small", null, `The latest ${RECENT} of ${f.number(page.total)}.`),
      ]
    : h("p.soft", null, none);

/** A gap gets its length when it is over. Until then, the last of a quiet feed has that of its trouble. */
function lasted(gap, latest) {
  if (gap.duration_s) return f.duration(gap.duration_s);
  const quiet = station?.troubles.find(({ kind, sensor }) => kind === "quiet" && sensor === gap.sensor);
  const last = latest.find(({ sensor }) => sensor === gap.sensor) === gap;
  return last && quiet?.lasted_s ? `${f.duration(quiet.lasted_s)} so far` : "–";
}

const wellness = ({ healthy }) => (healthy ? ["All is well", "good"] : ["Not all nodes are running", "warm"]);
const troubleRow = (trouble) =>
  h("p.fault", null, troubleText(trouble), trouble.time > 0 && h("span.soft.small", null, ` Since ${when(trouble)}.`));

function noGraph(state) {
  if (state === "starting") return empty("The graph is starting");
  const text = ["A running graph is drawn here, with the state of each node. ", code("wakeline status"), " gives the same figures."];
  return empty("No graph is running on this store", ...text);
}

export function healthView(main, { signal }) {
  const [overall, wrong, idle, links, gaps, notices] = ["span", "", "", "", "", ""].map((tag) => h(tag));
  const drawing = new Drawing(signal);
  const graph = panel(
    "Graph",
    h(".scrolls", null, drawing.element),
    h(
      "p.soft.small",
      null,
      "Rate is in messages of data a second. Lag is how far a node is behind its sources, in event time.",
    ),
    links,
  );
  graph.hidden = true;
  put(
    main,
    h(".title", null, h("h1", null, "Health ", overall)),
    wrong,
    idle,
    graph,
    h(".halves", null, panel("Gaps in the sound", gaps), panel("Notices", notices)),
  );

  const linkRows = h(""),
    details = h("details", null, h("summary", null, "Links"), linkRows);
  put(links, details);
  onStation(signal, (now) => {
    const { run, state, troubles } = now;
    graph.hidden = !run;
    show(idle, !run && state, () => !run && noGraph(state));
    put(overall, run && chip(...(troubles.length || !isLive(now) ? headline(now) : wellness(run))));
    show(wrong, troubles, () => troubles.length > 0 && panel("Wrong now", troubles.map(troubleRow)));
    if (!run) return;
    drawing.show(run.nodes.map((node) => (isLive(now) || state === "ended" ? node : { ...node, state: "stopped" })));
    show(linkRows, run.links, (all) =>
      table(
        ["From", "To", "Sent", "Delivered", "Dropped"],
        all.map((link) => [link.from, link.to, ...[link.sent, link.delivered, link.dropped].map((n) => f.number(n))]),
      ),
    );
  });
  poll(
    async () => {
      const [broken, said] = await Promise.all(
        ["gap", "notice"].map((type) => get(`records/${type}`, { limit: RECENT })),
      );
      show(gaps, [broken, station?.troubles], () =>
        recent(broken, "No feed has broken off.", ["From (UTC)", "Sensor", "Lasted", "Cause"], (gap) => [
          when(gap),
          unbroken(gap.sensor),
          lasted(gap, broken.items),
          gap.cause,
        ]),
      );
      show(notices, said, () =>
        recent(said, "No node has had anything to report.", ["At (UTC)", "Level", "Notice"], (notice) => [
          when(notice),
          chip(notice.level, { error: "bad", warning: "warm" }[notice.level]),
          `${notice.place}: ${notice.text}`,
        ]),
      );
    },
    { everyMs: 1500, signal },
  );
}
