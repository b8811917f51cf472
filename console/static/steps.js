// A run of reviews: stepping through History's list from a passage's page, and finding the way back to its row.
// The list's filters travel in the passage's address, so that they outlive a reload.

import { get, passagePath, query } from "./api.js";
import { passageLink } from "./cards.js";
import { h, put } from "./dom.js";

export const PAGE = 50;
const LAST_ROW = "last row";

/** The `id` and `offset` of the passage that was last opened from the list of these choices. It is told only once. */
export function takeLastRow(list) {
  const row = JSON.parse(sessionStorage.getItem(LAST_ROW));
  sessionStorage.removeItem(LAST_ROW);
  return row?.list === listName(list) ? row : null;
}

function rememberRow(list, id, offset) {
  sessionStorage.setItem(LAST_ROW, JSON.stringify({ list: listName(list), id, offset }));
}

const listName = (list) => query(Object.fromEntries(Object.entries({ ...list, offset: null }).sort()));

export class Steps {
  /** `from` is the passage just left, which its review may have taken off the list. */
  constructor(id, { from, ...list }, mayLeave, signal) {
    Object.assign(this, { id, list, mayLeave, signal });
    this.element = h(".actions", null, this.backLink());
    // Asked once, before any review can move the passage in the list or off it.
    this.around = get(`${passagePath(id)}/neighbours`, list).then(
      ({ offset, previous, next }) => {
        const around = { previous: from ?? previous, next };
        if (!signal.aborted) rememberRow(list, id, offset);
        put(this.element, this.backLink(), this.link("previous", "P", around), this.link("next", "N", around));
        return around;
      },
      () => ({}),
    );
  }

  backLink() {
    return h("a.button", { href: `#/history${query(this.list)}` }, "← History");
  }

  address(way, to) {
    return passageLink(to, { ...this.list, from: way === "next" ? this.id : null });
  }

  link(way, key, around) {
    const onclick = (event) => (event.preventDefault(), this.go(way));
    const text = [way === "next" ? "Next" : "Previous", h("kbd", { "aria-hidden": "true" }, key)];
    return around[way] && h("a.button", { href: this.address(way, around[way]), onclick }, text);
  }

  /** Go to the `next` or the `previous`, in place of this page, so that the browser's Back still leads to the list. */
  async go(way) {
    const to = (await this.around)[way];
    if (to && (await this.mayLeave()) && !this.signal.aborted) location.replace(this.address(way, to));
  }
}
