// The form in which a person confirms, corrects, names or rejects a passage.

import { passagePath, request } from "./api.js";
import { field, h, put, select } from "./dom.js";
import * as f from "./format.js";

export class ReviewForm {
  /** `saved(passage)` is called with each new review. */
  constructor(passage, saved) {
    Object.assign(this, { passage, saved });
    const known = passage.review?.verdict === "corrected" ? passage.review : passage;
    this.rpm = h("input", { type: "number", min: 41, max: 3600, step: "any" });
    this.blades = select(null, [["", "Unknown"], ...[3, 4, 5, 6, 7].map((n) => [n, n])]);
    this.vessel = h("input", { maxlength: 200, value: f.vessel(passage), autocomplete: "off" });
    this.note = h("input", { maxlength: 2000, value: passage.review?.note, autocomplete: "off" });
    this.status = h("p.small", { role: "status" });
    this.propose(known);
    const button = (text, tone, verdict) =>
      h(`button.${tone}`, { type: "button", onclick: () => this.save(verdict()) }, text);
    this.buttons = {
      confirm: button("Confirm", "primary", () => "confirmed"),
      correct: button("Save correction", "", () => "corrected"),
      name: button("Save name", "", () => this.standing() ?? "named"),
      reject: button("Not a vessel", "danger", () => "rejected"),
      undo: button("Remove review", "plain", () => null),
    };
    const { confirm, correct, name, reject, undo } = this.buttons;
    const onEnter = (action) => ({
      onkeydown: (event) => event.key === "Enter" && event.target.matches("input") && action.click(),
    });
    this.element = h(
      "form.review",
      { onsubmit: (event) => event.preventDefault() },
      h(".actions", null, confirm, reject, undo),
      h(".entry", onEnter(correct), field("RPM", this.rpm), field("Blades", this.blades), correct),
      h(".entry", onEnter(name), field("Vessel", this.vessel), field("Note", this.note), name),
      this.status,
    );
    this.update(passage);
  }

  /** The verdict that a new name or note leaves as it is. */
  standing() {
    return this.passage.review?.verdict;
  }

  /** Put a reading into the fields, unsaved. */
  propose({ shaft_hz, blades }) {
    this.rpm.value = shaft_hz ? Number((60 * shaft_hz).toFixed(1)) : "";
    this.blades.value = blades ?? "";
  }

  update(passage) {
    this.passage = passage;
    this.buttons.undo.hidden = !passage.review;
  }

  async save(verdict) {
    if (verdict === "corrected" && !this.rpm.reportValidity()) return;
    const review = { verdict, vessel: this.vessel.value, note: this.note.value };
    if (verdict === "corrected")
      Object.assign(review, { shaft_hz: this.rpm.value / 60 || null, blades: Number(this.blades.value) || null });
    const options = verdict
      ? { method: "PUT", headers: { "Content-Type": "application/json" }, body: JSON.stringify(review) }
      : { method: "DELETE" };
    try {
      const passage = await (await request(`${passagePath(this.passage.id)}/review`, options)).json();
      put(this.status, verdict ? `Saved: ${f.VERDICTS[verdict].toLowerCase()}.` : "The review was removed.");
      this.saved(passage);
    } catch (error) {
      put(this.status, h("span.fault", null, `Not saved: ${error.message.replace(/^review: /, "")}.`));
    }
  }
}
