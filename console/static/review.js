// The one form in which a person reviews a passage. Whatever saves it, what it shows is what is saved.

import { passagePath, query, request } from "./api.js";
import { field, h, put, select } from "./dom.js";
import * as f from "./format.js";

const NO_REVIEW = { verdict: null, shaft_hz: null, blades: null, vessel: null, note: null, time: 0 };
const STALE = 409;

const isOfPropeller = (verdict) => verdict === "confirmed" || verdict === "corrected";

export class ReviewForm {
  /** `saved(passage)` is called with each new review. */
  constructor(passage, saved) {
    Object.assign(this, { passage, saved, saving: Promise.resolve(true) });
    this.rpm = h("input", { type: "number", min: 40.8, max: 3600, step: "any" });
    this.blades = select(null, [["", "Not stated"], ...[3, 4, 5, 6, 7].map((n) => [n, n])]);
    this.vessel = h("input", { maxlength: 200, autocomplete: "off" });
    this.note = h("textarea", { maxlength: 2000, rows: 3 });
    this.status = h(".small", { role: "status" });
    const button = (tone, onclick, ...text) => h(`button.${tone}`, { type: "button", onclick }, text);
    const key = (letter) => h("kbd", { "aria-hidden": "true" }, letter);
    this.aisName = button("plain", () => this.fill({ vessel: this.passage.ais.name }), "Use the AIS name");
    this.removal = button("plain", () => this.save(() => null), "Remove review");
    this.undoing = button("plain", () => this.undo(), "Undo");
    this.element = h(
      "form.review",
      {
        onsubmit: (event) => (event.preventDefault(), this.save(() => this.verdictOnShow())),
        oninput: () => this.sayUnsaved(),
        onkeydown: (event) => this.onKey(event),
      },
      h(".entry", null, field("RPM", this.rpm), field("Blades", this.blades)),
      field("Vessel", this.vessel),
      field("Note", this.note),
      h(
        ".actions",
        null,
        button("primary", () => this.confirm(), "Confirm", key("C")),
        button("danger", () => this.reject(), "Not a vessel", key("R")),
        h("button", null, "Save"),
        this.aisName,
        this.removal,
        this.undoing,
      ),
      this.status,
    );
    this.load(passage.review);
    this.update(passage);
  }

  /** Take in a passage's latest record. Another person's review replaces the form's only while that is untouched. */
  update(passage) {
    this.passage = passage;
    if (!this.busy && !this.edited() && (passage.review?.time ?? 0) !== this.review.time) this.load(passage.review);
    this.aisName.hidden = !passage.ais?.name;
  }

  /** Show a stored review. Saving names it as the one to replace. */
  load(review) {
    this.review = review ?? NO_REVIEW;
    this.fill(this.review);
    this.loaded = JSON.stringify(this.shown());
    this.removal.hidden = !review;
    this.undoing.hidden = true;
    put(this.status);
  }

  /** Put the values that are given into their fields, unsaved. */
  fill(values) {
    if ("shaft_hz" in values) {
      this.rpm.value = values.shaft_hz ? Number((60 * values.shaft_hz).toFixed(1)) : "";
      // The field rounds, and a value that nobody has touched must not change by that.
      this.exact = { text: this.rpm.value, shaft_hz: values.shaft_hz };
    }
    for (const name of ["blades", "vessel", "note"]) if (name in values) this[name].value = values[name] ?? "";
    this.sayUnsaved();
  }

  shown() {
    return {
      shaft_hz: this.rpm.value === this.exact.text ? this.exact.shaft_hz : this.rpm.value / 60 || null,
      blades: Number(this.blades.value) || null,
      vessel: this.vessel.value.trim() || null,
      note: this.note.value.trim() || null,
    };
  }

  edited() {
    return JSON.stringify(this.shown()) !== this.loaded;
  }

  sayUnsaved() {
    put(this.status, this.edited() && h("span.warm", null, "Not saved yet."));
  }

  /** A vessel, with the propeller on show. Where none is, the machine's reading is put there first. */
  confirm() {
    this.save(() => {
      const { shaft_hz, blades } = this.shown();
      if (!shaft_hz && !blades) this.fill({ shaft_hz: this.passage.shaft_hz, blades: this.passage.blades });
      return "vessel";
    });
  }

  reject() {
    this.save(() => (this.fill({ shaft_hz: null, blades: null }), "rejected"));
  }

  /** Bring back the review that the last save replaced, since one stray key can reject a corrected passage. */
  undo() {
    this.save(() => {
      this.fill(this.before);
      return isOfPropeller(this.before.verdict) ? "vessel" : this.before.verdict;
    });
  }

  /** What the fields say with no button's word. A name or a note leaves a person's verdict as it is. */
  verdictOnShow() {
    const { shaft_hz, blades, vessel, note } = this.shown(),
      { verdict } = this.review;
    if (shaft_hz || blades || isOfPropeller(verdict)) return "vessel";
    return verdict === "rejected" ? verdict : vessel ? "named" : note ? "noted" : null;
  }

  onKey(event) {
    const inNote = event.target === this.note;
    if (event.key === "Enter" && (inNote ? event.ctrlKey || event.metaKey : event.target === this.blades)) {
      event.preventDefault();
      this.element.requestSubmit();
    }
    // Out of the field, the keys of a run of reviews work again.
    if (event.key === "Escape") event.target.blur();
  }

  /** Save, after any save that is under way, with the verdict that `decide` then gives. Null removes the review. */
  save(decide) {
    this.saving = this.saving.then(async () => {
      const verdict = decide();
      if (verdict && !this.element.reportValidity()) return false;
      this.hold(true);
      try {
        await this.send(verdict);
        return true;
      } catch (error) {
        if (error.status === STALE) this.showBoth(verdict, error.answer.review);
        else put(this.status, h("p.fault", null, `Not saved: ${error.message.replace(/^review[.:] ?/, "")}.`));
        return false;
      } finally {
        this.hold(false);
      }
    });
  }

  /** While a save is under way nothing can be typed, since its answer fills the fields again. */
  hold(busy) {
    this.busy = this.rpm.readOnly = this.vessel.readOnly = this.note.readOnly = busy;
  }

  async send(verdict) {
    const path = `${passagePath(this.passage.id)}/review`,
      replaces = this.review.time,
      before = this.review;
    const body = JSON.stringify({ verdict, ...this.shown(), replaces });
    const response = await (verdict
      ? request(path, { method: "PUT", headers: { "Content-Type": "application/json" }, body })
      : request(path + query({ replaces }), { method: "DELETE" }));
    const passage = await response.json();
    this.load(passage.review);
    this.before = before;
    this.undoing.hidden = !before.verdict;
    const nothing = before.verdict ? "The review was removed." : "There is nothing to save.";
    put(this.status, passage.review ? `Saved: ${f.review(passage.review)}.` : nothing);
    this.saved(passage);
  }

  showBoth(verdict, stored) {
    const version = (who, review) => [h("dt", null, who), h("dd", null, review ? f.reviewInFull(review) : "No review")];
    const choice = (text, onclick) => h("button", { type: "button", onclick }, text);
    const overrule = () => {
      this.review = stored ?? NO_REVIEW;
      this.save(() => verdict);
    };
    const giveWay = () => {
      this.load(stored);
      this.saving = Promise.resolve(true);
      this.saved({ ...this.passage, review: stored });
    };
    put(
      this.status,
      h(
        ".conflict",
        { role: "alert" },
        h("p.fault", null, "Not saved: someone has changed this review since you opened it."),
        h("dl.facts", null, version("Theirs", stored), version("Yours", verdict && { verdict, ...this.shown() })),
        h(".actions", null, choice("Keep theirs", giveWay), choice("Replace it with mine", overrule)),
      ),
    );
  }

  /** Whether the page may be left: once it has said that something is not saved, asking again leaves all the same. */
  async mayLeave() {
    const saved = await this.saving,
      unsaved = this.edited() && JSON.stringify(this.shown());
    this.saving = Promise.resolve(true);
    if (!saved) return false;
    if (!unsaved || unsaved === this.warnedOf) return true;
    this.warnedOf = unsaved;
    put(this.status, h("p.fault", null, "Your changes are not saved. Save them, or press the same button again to discard them."));
    return false;
  }
}
