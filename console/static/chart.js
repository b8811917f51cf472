// The Chart view: where the sensors are, and where each contact has been.

import { get, poll, query } from "./api.js";
import { contactCard } from "./cards.js";
import { field, h, put, show } from "./dom.js";
import * as f from "./format.js";

// A contact's arrow reaches to where it will be after this long.
const VECTOR_S = 180;
const KNOT_M_S = 1852 / 3600;
const DEGREE_M = 111_195;
const GRID_MINUTES = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800];
const GRID_LINES = 7;
const ZOOM = { minZoom: 2, maxZoom: 19, zoomSnap: 0.25, zoomAnimation: false };
const KINDS = { ais: "With AIS", dark: "No AIS", unknown: "AIS not known" };

let leaflet;

/** Leaflet is large, so it is loaded when a chart is first shown. */
function loadLeaflet() {
  const load = (tag, attributes) =>
    new Promise((onload, onerror) => document.head.append(h(tag, { ...attributes, onload, onerror })));
  leaflet ??= Promise.all([
    load("link", { rel: "stylesheet", href: "vendor/leaflet.css" }),
    load("link", { rel: "stylesheet", href: "chart.css" }),
    load("script", { src: "vendor/leaflet.js" }),
  ]);
  return leaflet;
}

// Leaflet takes a string for markup, so it is only ever given elements.
const text = (words) => h("span", null, words);
const kind = (contact) => (contact.mmsi ? "ais" : contact.dark ? "dark" : "unknown");
const title = (contact) => f.aisName(contact) ?? (contact.dark ? KINDS.dark : contact.id.slice(0, 6));

function gridLines(low, high) {
  const step = (GRID_MINUTES.find((minutes) => (60 * (high - low)) / minutes <= GRID_LINES) ?? 3600) / 60;
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function degrees(value, sides) {
  const minutes = Math.round(Math.abs(value) * 6000) / 100;
  return `${Math.floor(minutes / 60)}°${Number((minutes % 60).toFixed(2))}′${sides[Number(value < 0)]}`;
}

function drawGrid(map, layer) {
  const edge = map.getBounds(),
    line = { className: "graticule", interactive: false };
  const label = (at, words, side) =>
    L.marker(at, {
      icon: L.divIcon({ className: `graticule-label ${side}`, html: text(words), iconSize: null }),
      interactive: false,
      keyboard: false,
    });
  const [south, west, north, east] = [edge.getSouth(), edge.getWest(), edge.getNorth(), edge.getEast()];
  layer.clearLayers();
  for (const y of gridLines(south, north)) {
    layer.addLayer(L.polyline([L.latLng(y, west), L.latLng(y, east)], line));
    layer.addLayer(label([y, east], degrees(y, "NS"), "right"));
  }
  for (const x of gridLines(west, east)) {
    layer.addLayer(L.polyline([L.latLng(south, x), L.latLng(north, x)], line));
    layer.addLayer(label([north, x], degrees(L.Util.wrapNum(x, [-180, 180]), "EW"), "top"));
  }
}

function ahead([north, east], course_deg, way_m) {
  const way = way_m / DEGREE_M,
    course = (course_deg * Math.PI) / 180;
  return [north + way * Math.cos(course), east + (way * Math.sin(course)) / Math.cos((north * Math.PI) / 180)];
}

/** The layers of a chart's data. `near` turns a position into the one on this side of the date line. */
function* marks({ sensors, contacts }, near, choose) {
  for (const { name, position, reach_m } of sensors) {
    if (reach_m) yield L.circle(near(position), { radius: reach_m, className: "reach", interactive: false });
    const label = { permanent: true, direction: "bottom", className: "sensor-name" };
    yield L.circleMarker(near(position), { radius: 5, className: "sensor" }).bindTooltip(text(name), label);
  }
  for (const contact of contacts) {
    const trail = contact.trail.map((point) => near(point.slice(1))),
      last = trail.at(-1),
      classes = `${kind(contact)} ${contact.state}`,
      open = () => choose(contact.id);
    for (const { sensor, bearing_deg } of contact.bearings) {
      const { position, reach_m } = sensors.find(({ name }) => name === sensor) ?? {};
      if (!reach_m) continue;
      const line = [near(position), ahead(near(position), bearing_deg, reach_m)];
      yield L.polyline(line, { className: `bearing ${classes}` }).on("click", open);
    }
    if (!last) continue;
    yield L.polyline(trail, { className: `trail ${classes}` }).on("click", open);
    if (contact.state === "open" && contact.course_deg != null) {
      const end = ahead(last, contact.course_deg, contact.speed_kn * KNOT_M_S * VECTOR_S);
      yield L.polyline([last, end], { className: `vector ${classes}`, interactive: false });
    }
    const icon = L.divIcon({ className: `vessel ${classes}`, html: text(title(contact)), iconSize: [12, 12] });
    yield L.marker(last, { icon })
      .on("click", open)
      .on("keypress", ({ originalEvent }) => originalEvent.key === "Enter" && open());
  }
}

function periodForm(values) {
  const input = (name) => h("input", { type: "datetime-local", name, value: values[name] });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = `#/chart${query(Object.fromEntries(new FormData(event.target)))}`;
  };
  return h(
    "form.period",
    { onsubmit },
    field("From (UTC)", input("since")),
    field("Until (UTC)", input("until")),
    h("button", null, "Show"),
    (values.since || values.until) && h("a", { href: "#/chart" }, "The last half hour"),
  );
}

export async function chartView(main, { signal, values }) {
  const sheet = h(".sheet", { "aria-label": "Chart" }),
    remark = h(""),
    fault = h("p.fault", { role: "alert" }),
    card = h("aside", null, h("p.soft", null, "Click a vessel to see its evidence."));
  const legend = [
    Object.entries(KINDS).map(([name, words]) => h(`span.mark-key.${name}`, null, words)),
    h("span.soft", null, "A hollow mark is where a trail ended. A dashed circle is a sensor's reach."),
  ];
  await loadLeaflet();
  if (signal.aborted) return;
  put(main, h(".title", null, h("h1", null, "Chart")), periodForm(values), fault, remark);
  main.append(h(".chart-view", null, h("", null, sheet, h("p.small", null, legend)), card));

  const map = L.map(sheet, { attributionControl: false, ...ZOOM });
  const grid = L.layerGroup().addTo(map),
    drawn = L.featureGroup().addTo(map);
  const failed = (error) => put(fault, error.message);
  L.control.scale({ imperial: false }).addTo(map);
  map.on("moveend", () => drawGrid(map, grid)).setView([0, 0], 2);
  map.createPane("coast").style.zIndex = 300;
  signal.addEventListener("abort", () => map.remove());
  const land = { pane: "coast", className: "land", interactive: false };
  const pointToLayer = (_, at) => L.circleMarker(at, { ...land, radius: 2 });
  get("chart/coast")
    .then((coast) => signal.aborted || L.geoJSON(coast, { ...land, pointToLayer }).addTo(map))
    .catch(failed);

  get("chart/tiles")
    .then(({ template, origin }) => {
      if (!template || signal.aborted) return;
      // Public tile servers refuse a request that does not say which site it is from.
      L.tileLayer(template, { maxZoom: ZOOM.maxZoom, referrerPolicy: "origin" }).addTo(map);
      sheet.after(h("p.small.soft", null, `Map tiles from ${origin}`));
    })
    .catch(failed);

  let chosen, shown, meridian;
  const near = ([north, east]) => [north, L.Util.wrapNum(east, [meridian - 180, meridian + 180])];
  const choose = (id) => {
    chosen = id;
    refresh();
  };
  const refresh = poll(
    async () => {
      const found = await get("chart", { since: values.since, until: values.until });
      if (signal.aborted) return;
      const east = found.sensors[0]?.position[1] ?? found.contacts.find(({ trail }) => trail.length)?.trail[0][2];
      const isFirst = meridian == null && east != null;
      meridian ??= east;
      const layers = JSON.stringify([found.sensors, found.contacts]);
      if (layers !== shown) {
        shown = layers;
        drawn.clearLayers();
        for (const layer of marks(found, near, choose)) drawn.addLayer(layer);
      }
      if (isFirst) map.fitBounds(drawn.getBounds().pad(0.08), { maxZoom: 16, animate: false });
      show(remark, [found.contacts.length > 0, found.more, found.latest], ([any, more, latest]) => [
        latest > 0 && h("p.soft.small", null, `Shown: the half hour up to the last report, ${f.moment(latest)} UTC.`),
        !any && h("p.remark", null, "No contact of this period has a position or a bearing."),
        more && h("p.remark", null, "Only the latest contacts are shown. Choose a shorter period."),
      ]);
      if (found.contacts.some(({ id }) => id === chosen)) {
        show(card, await get(`contacts/${encodeURIComponent(chosen)}`), contactCard);
      }
    },
    { everyMs: 3000, signal, failed },
  );
}
