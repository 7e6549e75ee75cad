// The form in which one description is written. What is typed is kept in the browser until it is saved or cancelled.

import { action, button, clock, count, exactly, make, stored } from "./parts.js";
import { STALE, WHOLE } from "./script.js";

const PATIENCE = 0.25; // seconds without a key, before asking whether the line fits
const prefix = (video) => `unsaved/${video}/`;

export const place = (cue) => (cue.id === WHOLE ? "of the whole video" : `at ${clock(cue.start)}`);

/** What earlier visits left unsaved. Each has the `cue` and `version` that it began from, and what was `typed`. */
export const unsaved = (video) => stored.keys(prefix(video)).map(stored.get).filter(Boolean);

export class Editor {
  /** `watched` has the `script`, the `player` and the `speech`. `onClose` is given the cue that was saved, if any. */
  constructor(watched, { cue, version, typed }, onClose) {
    Object.assign(this, { watched, cue, version, onClose, key: prefix(watched.script.details.video) + cue.id });
    this.words = make("textarea", { required: true, maxLength: 2000, rows: 2, ariaLabel: `Description ${place(cue)}` });
    this.times = cue.id === WHOLE ? [] : [this.#timeField("Start"), this.#timeField("End")];
    this.fields = [this.words, ...this.times.map(({ field }) => field)];
    this.note = make("p", { className: "conflict", role: "alert" });
    this.fit = make("p", { className: "fit", ariaLive: "polite" });
    const hear = action("", () => watched.speech.hear(this.words.value));
    const buttons = [make("button", {}, "Save"), button("Cancel", () => this.close()), button("Hear", hear)];
    const times = make("div", { className: "times" }, ...this.times.map(({ element }) => element));
    const form = make("form", {}, this.note, this.words, this.fit, times, make("div", { className: "row" }, ...buttons));
    form.onsubmit = action("Saving…", () => this.save());
    form.oninput = () => this.#changed();
    form.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.close();
      if (event.key !== "Enter" || event.target !== this.words) return;
      event.preventDefault(); // a description is one paragraph
      if (event.shiftKey) hear(event);
      else form.requestSubmit();
    };
    this.element = make("li", { className: "editing" }, form);
    (typed ?? this.#texts(cue)).forEach((text, number) => (this.fields[number].value = text));
    this.kept = typed && JSON.stringify(typed);
    this.checkFit();
  }

  get dirty() {
    return this.#texts(this.cue).some((text, number) => text !== this.fields[number].value);
  }

  focus() {
    this.words.focus({ preventScroll: true });
    if (!this.dirty) this.words.select();
    this.reveal();
  }

  /** All of it if there is room, and else the field that has the focus. */
  reveal() {
    if (!this.element.contains(document.activeElement)) return;
    for (const part of [this.element, document.activeElement]) part.scrollIntoView({ block: "nearest" });
  }

  close(saved) {
    this.closed = true;
    this.#forget();
    this.onClose(saved);
  }

  /** Only what was changed is sent. Resolves with a message. */
  async save() {
    const { cue, version, watched } = this;
    if (!this.dirty && !cue.isNew) return this.close();
    const [span, caption] = [this.#span(), this.words.value];
    const moved = span.start !== cue.start || span.end !== cue.end;
    const edit = cue.isNew
      ? { action: "add", ...span, caption }
      : { action: "edit", cue: cue.id, version, ...(moved && span), ...(caption !== cue.caption && { caption }) };
    const [saved] = await watched.script.edit(edit).catch((error) => {
      throw error.status === STALE ? this.#catchUp() : error;
    });
    this.close(saved);
    const others = saved && this.times.length && (moved || cue.isNew) ? watched.script.overlapping(saved).length : 0;
    return others ? `Saved. It overlaps ${count(others, "other cue")}, which did not change.` : "Saved.";
  }

  /** Ask again once typing pauses. There is never more than one question under way. */
  checkFit() {
    clearTimeout(this.timer);
    if (this.times.length) this.timer = setTimeout(() => this.#askFit(), 1000 * PATIENCE);
  }

  async #askFit() {
    if (this.closed || this.watched.script.signal.aborted) return;
    if (this.asking) return this.checkFit();
    let answer = { verdict: "unknown", advice: "" };
    this.asking = true;
    try {
      const trial = { ...this.#span(), caption: this.words.value, cue: this.cue.id };
      const others = this.watched.script.overlapping({ ...trial, id: trial.cue }).length;
      if (trial.caption.trim()) answer = await this.watched.speech.fit(trial);
      if (others) answer.advice += ` It overlaps ${count(others, "other cue")}.`;
    } catch (error) {
      answer.advice = error.message.replaceAll("`", "");
    }
    this.asking = false;
    this.fit.dataset.verdict = answer.verdict;
    if (this.fit.textContent !== answer.advice) this.fit.textContent = answer.advice;
  }

  /** The cue was changed elsewhere. Take on what the user has not typed over, so that saving again undoes none of it. */
  #catchUp() {
    const { script } = this.watched;
    const [now, before] = [script.find(this.cue.id), this.#texts(this.cue)];
    this.cue = now ?? { ...this.cue, isNew: true };
    this.version = script.details.version;
    this.#texts(this.cue).forEach((text, number) => {
      if (this.fields[number].value === before[number]) this.fields[number].value = text;
    });
    this.note.textContent = now
      ? `This was changed elsewhere, and now says “${now.caption}”. Save again to make your change to it.`
      : "This cue is no longer in the script. Save again to add it as a new one.";
    this.#changed();
    return new Error("Not saved, as that description was changed elsewhere.");
  }

  #changed() {
    const typed = this.fields.map(({ value }) => value);
    if (this.dirty) {
      stored.set(this.key, { cue: this.cue, version: this.version, typed });
      this.kept = JSON.stringify(typed);
    } else this.#forget();
    this.checkFit();
  }

  /** Another tab may have left its own words there since. */
  #forget() {
    if (JSON.stringify(stored.get(this.key)?.typed) === this.kept) stored.remove(this.key);
  }

  #texts({ caption, start, end }) {
    return [caption ?? "", ...(this.times.length ? [exactly(start), exactly(end)] : [])];
  }

  /** A time that was not typed over keeps its exact value. */
  #span() {
    if (!this.times.length) return { start: null, end: null };
    const length = this.watched.script.details.seconds;
    const [start, end] = ["start", "end"].map((name, number) => {
      const text = this.times[number].field.value;
      if (text === exactly(this.cue[name])) return this.cue[name];
      if (parsed(text) <= length + 0.005) return Math.min(parsed(text), length);
      throw new Error(`The ${name} must be a time from 0:00 to ${exactly(length)}.`);
    });
    if (end <= start) throw new Error("The end must come after the start.");
    return { start, end };
  }

  #timeField(name) {
    const field = make("input", { required: true, size: 8, autocomplete: "off" });
    const take = () => {
      field.value = exactly(this.watched.player.time());
      this.#changed();
    };
    const here = button("Here", take, { ariaLabel: `${name} here, where the video is` });
    return { field, element: make("span", { className: "row" }, make("label", {}, name, " ", field), here) };
  }
}

/** Seconds from 75, 1:15.5, 1:15,5 or 0:01:15, or else NaN. */
function parsed(text) {
  if (!/^(\d+(:[0-5]?\d){0,2})([.,]\d+)?$/.test(text.trim())) return NaN;
  return text
    .replace(",", ".")
    .split(":")
    .reduce((seconds, part) => 60 * seconds + Number(part), 0);
}
