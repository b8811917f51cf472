// The Contacts view: what several sensors say of one object.

import { get, poll } from "./api.js";
import { contactCard } from "./cards.js";
import { code, empty, h, pager, put, show } from "./dom.js";

const PAGE = 24;

function section(type, signal, render) {
  const element = h("");
  let offset = 0;
  const refresh = poll(
    async () => {
      const page = await get(`records/${type}`, { offset, limit: PAGE });
      const turn = (to) => {
        offset = to;
        refresh();
      };
      show(element, page, () =>
        render(page.total > 0 && [h(".cards", null, page.items.map(contactCard)), pager(page, "Showing", turn)]),
      );
    },
    { everyMs: 3000, rest: 20, signal },
  );
  return element;
}

function oneContact(main, id, signal) {
  const card = h(".cards");
  const back = h("a.button", { href: "#/contacts" }, "← All contacts");
  put(main, h(".spread.title", null, h("h1", null, "Contact"), back), card);
  poll(async () => show(card, await get(`contacts/${encodeURIComponent(id)}`), contactCard), {
    everyMs: 3000,
    signal,
    failed: (error) => show(card, error.message, (text) => empty("This contact cannot be shown", `${text}.`)),
  });
}

export function contactsView(main, { signal, id }) {
  if (id) return oneContact(main, id, signal);
  put(
    main,
    h(".title", null, h("h1", null, "Contacts")),
    section(
      "contact",
      signal,
      (cards) =>
        cards ||
        empty(
          "No contacts",
          "A contact gathers what sound, radar, images and AIS say of one object. It needs reports with positions, or ",
          code("sensors"),
          " with a position in the graph's ",
          code("fusion"),
          " node.",
        ),
    ),
    section(
      "unassigned",
      signal,
      (cards) => cards && [h("h2.group", null, "Reports that more than one contact could own"), cards],
    ),
  );
}
