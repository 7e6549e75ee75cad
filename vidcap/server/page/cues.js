// The script as a list: the description of the whole video, and the cues. A long list is shown a part at a time.

import { Editor, place, unsaved } from "./editor.js";
import { makeRoom } from "./jobs.js";
import { action, arrange, button, byId, clock, count, exactly, make } from "./parts.js";
import { WHOLE } from "./script.js";

const PART = 50; // cues
const LONG = 100; // a script with more is shown in parts

export class CueList {
  editors = new Map(); // by cue's id
  placeholder = ""; // for a whole video that has no description
  #rows = new Map(); // by cue's id: its element, and what that shows
  #selected = null;
  #first = 0;

  /** `watched` has the `script`, the `player` and the `speech`. `onSelect` hears of each change of `selected`. */
  constructor(watched, onSelect) {
    Object.assign(this, { watched, onSelect, script: watched.script, list: byId("lines") });
    for (const draft of unsaved(this.script.details.video)) this.#open(draft);
    this.list.onkeydown = (event) => this.#step(event);
    const reveal = () => this.editors.forEach((editor) => editor.reveal());
    addEventListener("resize", reveal, { signal: this.script.signal }); // a phone's keyboard has come up
    byId("earlier").onclick = () => this.#turn(-1);
    byId("later").onclick = () => this.#turn(1);
  }

  /** The cue at the playhead, or the one that the user has turned to since. */
  get selected() {
    return this.script.cues.find(({ id }) => id === this.#selected);
  }

  show() {
    const { cues, whole } = this.script.details;
    const size = cues.length > LONG ? PART : LONG;
    this.#first = size * Math.floor(Math.max(0, Math.min(this.#first, cues.length - 1)) / size);
    const part = cues.slice(this.#first, this.#first + size);
    const earlier = this.#rows;
    this.#rows = new Map();
    const top = whole ?? { id: WHOLE, start: null, end: null };
    arrange(byId("whole"), [this.editors.get(WHOLE)?.element ?? this.#row(top, false, earlier)]);

    let reach = cues.slice(0, this.#first).reduce((most, { end }) => Math.max(most, end), 0);
    const items = [...this.editors.values()].filter(({ cue }) => cue.id !== WHOLE);
    part.forEach((cue, number) => {
      const overlaps = cue.start < reach - 0.001 || cues[this.#first + number + 1]?.start < cue.end - 0.001;
      reach = Math.max(reach, cue.end);
      if (!this.editors.has(cue.id)) items.push({ cue, element: this.#row(cue, overlaps, earlier) });
    });
    arrange(
      this.list,
      items.sort((one, other) => one.cue.start - other.cue.start).map(({ element }) => element),
    );
    const range = `${(this.#first + 1).toLocaleString("en")}–${(this.#first + part.length).toLocaleString("en")}`;
    byId("part").textContent = `${range} of ${count(cues.length, "cue")}`;
    byId("parts").hidden = cues.length <= LONG;
    byId("no-cues").hidden = items.length > 0;
    this.list.hidden = !items.length;
    this.#mark();
  }

  /** Mark a cue, and bring it into view unless one is being written. Only the list scrolls, never the page. */
  select(cue) {
    if ((cue?.id ?? null) === this.#selected) return;
    this.#selected = cue?.id ?? null;
    this.#mark();
    this.onSelect();
    if (cue && !this.editors.size) this.#reveal(cue);
  }

  focus(cue) {
    if (!cue) return byId("add").focus();
    if (cue.id !== WHOLE) this.select(cue);
    this.#reveal(cue);
    this.#rows.get(cue.id)?.edit.focus();
  }

  edit(cue) {
    const editor = this.editors.get(cue.id) ?? this.#open({ cue, version: this.script.details.version });
    if (!cue.isNew) this.#reveal(cue);
    this.show();
    makeRoom();
    editor.focus();
  }

  #open(draft) {
    const { id, start } = draft.cue;
    const editor = new Editor(this.watched, draft, (saved) => {
      if (this.script.signal.aborted) return;
      const focused = [document.body, ...editor.element.querySelectorAll("*")].includes(document.activeElement);
      this.editors.delete(id);
      this.show();
      if (focused) this.focus(saved ?? this.script.find(id) ?? (id === WHOLE ? draft.cue : this.script.at(start)));
    });
    this.editors.set(id, editor);
    return editor;
  }

  #mark() {
    for (const [id, { element }] of this.#rows) element.ariaCurrent = id === this.#selected ? "true" : null;
  }

  #reveal(cue) {
    if (cue.id === WHOLE) return;
    if (!this.#rows.has(cue.id)) {
      this.#first = this.script.cues.findIndex(({ id }) => id === cue.id);
      this.show();
    }
    const element = this.#rows.get(cue.id)?.element;
    const top = element?.offsetTop - this.list.scrollTop;
    if (top < 0 || top + element?.offsetHeight > this.list.clientHeight) {
      this.list.scrollTop = element.offsetTop - this.list.clientHeight / 4;
    }
  }

  #turn(direction) {
    this.#first += direction * PART;
    this.show();
    this.list.scrollTop = 0;
  }

  /** Up and down go from cue to cue, and take the playhead along. */
  #step(event) {
    const { cues } = this.script;
    const now = cues.indexOf(this.selected);
    const next = cues[{ ArrowUp: now - 1, ArrowDown: now + 1, Home: 0, End: cues.length - 1 }[event.key]];
    if (!next || event.target.closest("form")) return;
    event.preventDefault();
    this.watched.player.jump(next.start);
    this.focus(next);
  }

  /** A row is made again only if it would look different. */
  #row(cue, overlaps, earlier) {
    const outcome = this.watched.speech.outcomes.get(cue.id);
    const looks = JSON.stringify([cue, overlaps, outcome?.words, outcome?.reason, cue.caption ?? this.placeholder]);
    const old = earlier.get(cue.id);
    const row = old?.looks === looks ? old : { looks, ...this.#make(cue, overlaps, outcome) };
    this.#rows.set(cue.id, row);
    if (old && row !== old && old.element.contains(document.activeElement)) {
      queueMicrotask(() => document.activeElement === document.body && row.edit.focus({ preventScroll: true }));
    }
    return row.element;
  }

  #make(cue, overlaps, outcome) {
    const [timed, where] = [cue.id !== WHOLE, place(cue)];
    const jump = () => {
      this.watched.player.jump(cue.start);
      this.select(cue);
    };
    const times = `${exactly(cue.start, 1)}–${exactly(cue.end, 1)}`;
    const time = timed && button(times, jump, { className: "time", ariaLabel: `Jump to ${clock(cue.start)} (${times})` });
    const text = make("span", { className: cue.caption ? "text" : "text quiet" }, cue.caption ?? this.placeholder);
    if (cue.corrected) text.append(" ", make("span", { className: "tag" }, "corrected"));
    if (overlaps) text.append(" ", make("span", { className: "tag warning" }, "overlaps"));
    const hear = action("", () => this.watched.speech.hear(cue.caption, cue.id));
    const undo = action("Undoing…", async () => {
      const [restored] = await this.script.undo({ change: cue.undo, action: "edit" });
      this.focus(timed ? (restored ?? this.script.at(cue.start)) : cue);
      return "Undone.";
    });
    const edit = button("Edit", () => this.edit(cue), { ariaLabel: `Edit the description ${where}` });
    const buttons = make(
      "span",
      { className: "actions" },
      cue.undo && button("Undo", undo, { ariaLabel: `Undo the correction ${where}` }),
      cue.caption && button("Hear", hear, { ariaLabel: `Hear the description ${where}` }),
      edit,
    );
    const element = make("li", {}, time, text, remark(outcome), buttons);
    if (timed) element.addEventListener("focusin", () => this.select(cue));
    return { element, edit };
  }
}

function remark(outcome) {
  if (!outcome?.reason) return null;
  const text = outcome.words ? `Shortened to “${outcome.words}”, as ${outcome.reason}.` : `Not spoken: ${outcome.reason}.`;
  return make("span", { className: outcome.words ? "remark" : "remark unspoken" }, text);
}
