// A list of descriptions, each of which can be corrected, moved in time and changed back.

import { makeRoom } from "./jobs.js";
import { action, arrange, ask, button, clock, make, post } from "./parts.js";

/** `watched` has the video's `details`, its `player`, and `refresh`, which has the list shown anew. */
export class Lines {
  items = []; // each has a line, its element, and whether it is being edited

  constructor(list, watched) {
    Object.assign(this, { list, watched });
    list.replaceChildren();
  }

  /** An item that is being edited stays as it is, whatever has happened to its line. */
  show(lines) {
    const editing = this.items.filter((item) => item.editing);
    const known = new Map(this.items.map((item) => [JSON.stringify(item.line), item]));
    const others = lines.filter(({ start }) => !editing.some((item) => item.line.start === start));
    const items = others.map((line) => known.get(JSON.stringify(line)) ?? this.#read({ line, element: make("li") }));
    this.lines = lines;
    this.items = [...editing, ...items].sort((one, other) => one.line.start - other.line.start);
    arrange(
      this.list,
      this.items.map((item) => item.element),
    );
  }

  /** Mark a line, and keep it in view unless the list is in use. Only the list scrolls, never the page. */
  follow(line) {
    const current = line && this.items.find((item) => item.line.start === line.start)?.element;
    if (current?.ariaCurrent) return;
    for (const { element } of this.items) element.ariaCurrent = element === current ? "true" : null;
    if (!current || this.items.some((item) => item.editing)) return;
    const top = current.offsetTop - this.list.scrollTop;
    if (top < 0 || top + current.offsetHeight > this.list.clientHeight) {
      this.list.scrollTop = current.offsetTop - this.list.clientHeight / 4;
    }
  }

  #read(item) {
    const { line, element } = item;
    const jump = () => this.watched.player.jump(line.start);
    const time = line.start != null && button(clock(line.start), jump, { ariaLabel: `Jump to ${clock(line.start)}` });
    const text = make("span", { className: line.caption ? "text" : "text quiet" }, line.caption ?? line.placeholder);
    if (line.corrected) text.append(" ", make("span", { className: "tag" }, "corrected"));
    const undo = line.undo && button("Undo", this.#undo(line), { ariaLabel: `Undo the correction ${place(line)}` });
    item.edit = button("Edit", () => this.#edit(item), { ariaLabel: `Edit the description ${place(line)}` });
    item.editing = false;
    element.replaceChildren(...[time, text, make("span", { className: "row" }, item.edit, undo)].filter(Boolean));
    return item;
  }

  #undo(line) {
    return action("Undoing…", async () => {
      const times = new URLSearchParams(line.undo.start == null ? {} : line.undo);
      await ask(`videos/${this.watched.details.video}/corrections?${times}`, { method: "DELETE" });
      await this.watched.refresh();
      this.#focusAt(line.start);
      return "Undone.";
    });
  }

  #edit(item) {
    const { line, element } = item;
    const words = make("textarea", { value: line.caption ?? "", required: true, maxLength: 2000, rows: 3 });
    words.ariaLabel = `Description ${place(line)}`;
    const times = line.start == null ? [] : [this.#time("Start", line.start), this.#time("End", line.end)];
    const cancel = () => {
      this.#read(item);
      this.show(this.lines);
      this.#focusAt(line.start);
    };
    const buttons = make("div", { className: "row" }, make("button", {}, "Save"), button("Cancel", cancel));
    const form = make("form", {}, words, ...times.map((time) => time.element), buttons);
    form.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") cancel();
      if (event.key === "Enter" && event.target === words) {
        event.preventDefault(); // a description is one paragraph
        form.requestSubmit();
      }
    };
    form.onsubmit = action("Saving…", async () => {
      const [start = null, end = null] = times.map((time) => time.seconds());
      if (times.length && end <= start) throw new Error("The end must come after the start.");
      if (words.value === line.caption && start === line.start && end === line.end) return cancel();
      const { video } = this.watched.details;
      await post("corrections", {
        video,
        start,
        end,
        caption: words.value,
        replaces: { start: line.start, end: line.end },
      });
      item.editing = false;
      this.items = this.items.filter((other) => other !== item);
      await this.watched.refresh();
      this.#focusAt(start);
      return "Saved.";
    });
    item.editing = true;
    element.replaceChildren(form);
    makeRoom();
    words.focus();
    words.select();
    form.scrollIntoView({ block: "nearest" });
  }

  /** A field for a time. One that is not changed keeps its exact value. */
  #time(name, value) {
    const field = make("input", { value: exactly(value), required: true, size: 8, autocomplete: "off" });
    const take = () => (field.value = exactly(this.watched.player.time()));
    const here = button("Here", take, { ariaLabel: `${name} here, where the video is` });
    const seconds = () => {
      const [typed, length] = [parsed(field.value), this.watched.details.seconds];
      if (field.value === exactly(value)) return value;
      if (typed <= length + 0.005) return Math.min(typed, length);
      throw new Error(`The ${name.toLowerCase()} must be a time from 0:00 to ${exactly(length)}.`);
    };
    return { seconds, element: make("span", { className: "row" }, make("label", {}, name, " ", field), here) };
  }

  #focusAt(start) {
    (this.items.findLast((item) => item.line.start <= start) ?? this.items[0])?.edit.focus();
  }
}

const place = (line) => (line.start == null ? "of the whole video" : `at ${clock(line.start)}`);

function exactly(seconds) {
  const hundredths = Math.round(100 * seconds);
  return clock(hundredths / 100) + (hundredths % 100 ? `.${String(hundredths % 100).padStart(2, "0")}` : "");
}

/** Seconds from 75, 1:15.5, 1:15,5 or 0:01:15, or else NaN. */
function parsed(text) {
  if (!/^(\d+(:[0-5]?\d){0,2})([.,]\d+)?$/.test(text.trim())) return NaN;
  return text
    .replace(",", ".")
    .split(":")
    .reduce((seconds, part) => 60 * seconds + Number(part), 0);
}
