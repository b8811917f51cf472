// Building the page. Strings only ever become text nodes and attribute values, so no name can become markup.

const KEPT_LETTERS = 14;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return put(element, children);
}

/** An element from "tag.class.class", its attributes or null, and its children. */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  return fill(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace an element's children. Lists are flattened, and null, false and "" are left out. */
export function put(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const drawn = new WeakMap();

/**
 * Fill `element` with `render(data, replaced)` if the data has changed, and keep the keyboard where it was.
 * The signal `replaced` aborts when it is filled again.
 */
export function show(element, data, render) {
  const text = JSON.stringify(data),
    before = drawn.get(element);
  if (before && before.text === text) return;
  before?.ending.abort();
  const ending = new AbortController();
  drawn.set(element, { text, ending });
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  put(element, render(data, ending.signal));
  if (!key) return;
  const same = [...element.querySelectorAll("[data-key]")].find((other) => other.dataset.key === key);
  same?.focus({ preventScroll: true });
}

export const empty = (title, ...text) => h(".empty", null, h("b", null, title), h("p", null, text));
export const code = (text) => h("code", null, text);
export const chip = (text, tone = "") => h(`span.chip.${tone}`, null, text);
export const panel = (title, ...children) => h("section.panel", null, h("h2", null, title), children);
export const field = (label, input) => h("label.field", null, h("span", null, label), input);

/** A sensor's name on one line. Where it must be cut, that is in the middle, since files' names differ at their ends. */
export function unbroken(text) {
  const letters = [...text],
    cut = Math.max(0, letters.length - KEPT_LETTERS);
  const parts = [letters.slice(0, cut), letters.slice(cut)].map((part) => h("span", null, part.join("")));
  return h("span.unbroken", { title: text }, parts);
}

export function select(attributes, options) {
  return h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value }, text)),
  );
}

/** A list of [name, value], without the values that are missing. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return h(
    "dl.facts",
    null,
    known.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );
}

export function table(headings, rows) {
  const head = h(
    "thead",
    null,
    h(
      "tr",
      null,
      headings.map((text) => h("th", null, text)),
    ),
  );
  const body = h(
    "tbody",
    null,
    rows.map((cells) =>
      h(
        "tr",
        null,
        cells.map((cell) => h("td", null, cell)),
      ),
    ),
  );
  return h(".scrolls", null, h("table", null, head, body));
}

/** Previous and next for a page of `total` things. `go` takes the new offset. */
export function pager({ total, offset, limit }, things, go) {
  if (total <= limit && !offset) return null;
  const button = (text, to, disabled) => h("button", { "data-key": text, disabled, onclick: () => go(to) }, text);
  const [first, last, all] = [offset + 1, offset + limit, total].map((n) => Math.min(n, total).toLocaleString("en"));
  return h(
    ".pager",
    null,
    h("span.soft", null, `${things} ${first}–${last} of ${all}`),
    button("Previous", Math.max(0, offset - limit), !offset),
    button("Next", offset + limit, offset + limit >= total),
  );
}

/** Call `draw(width)` whenever the element's width changes, until `signal` aborts. */
export function onWidth(element, signal, draw) {
  let last = 0;
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => {
      const width = element.clientWidth;
      if (width && width !== last && !signal.aborted) draw((last = width));
    }),
  );
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

export const axisFont = () => `11px ${getComputedStyle(document.body).fontFamily}`;
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
