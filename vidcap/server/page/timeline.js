// Where there is room: the shots, the dialogue and the cues of a stretch of the video, under the playhead.

import { ask, byId, clock, exactly, make } from "./parts.js";

const PIXELS_A_SECOND = 12; // at first
const NARROWEST = 5; // seconds
const MOST_BLOCKS = 400; // in a lane, which limits how far it zooms out
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

export class Timeline {
  #spans = { shots: "Finding the shots…", dialogue: "Listening…" }; // each a list, or else why there is none
  #from = 0;

  /** `watched` has the `script`, the `player`, the `speech` and the `list`. */
  constructor(watched) {
    Object.assign(this, { watched, script: watched.script, element: byId("timeline") });
    this.width = Math.min(this.seconds, Math.max(NARROWEST, this.element.clientWidth / PIXELS_A_SECOND));
    this.element.ariaValueMax = this.seconds;
    this.element.onpointerdown = (event) => {
      this.element.setPointerCapture(event.pointerId);
      this.#seek(event);
    };
    this.element.onpointermove = (event) => this.element.hasPointerCapture(event.pointerId) && this.#seek(event);
    this.element.onkeydown = (event) => this.#press(event);
    byId("zoom-in").onclick = () => this.#zoom(1 / 2);
    byId("zoom-out").onclick = () => this.#zoom(2);
    byId("back").onclick = () => this.#jump(this.watched.player.time() - this.width);
    byId("forward").onclick = () => this.#jump(this.watched.player.time() + this.width);
  }

  get seconds() {
    return this.script.details.seconds;
  }

  /** `name` is "shots" or "dialogue". The server gives up looking if the user leaves. */
  async load(name) {
    const { address, signal } = this.script;
    this.#spans[name] = await ask(`${address}/${name}`, { signal }).catch(({ message }) => message.replaceAll("`", ""));
    if (!signal.aborted) this.show();
  }

  /** The stretch stays still until the playhead leaves it. */
  follow(time) {
    if (time < this.#from || time > this.#from + this.width) {
      this.#look(time - this.width / 10);
      return this.show();
    }
    const { dialogue } = this.#spans;
    const talk = Array.isArray(dialogue) && dialogue.find(([, end]) => end > time);
    const room = !talk ? "" : talk[0] <= time ? ", in dialogue" : `, ${(talk[0] - time).toFixed(1)} s before dialogue`;
    byId("playhead").style.left = this.#percent(time - this.#from);
    this.element.ariaValueNow = time.toFixed(2);
    this.element.ariaValueText = byId("position").textContent = exactly(time, 1) + room;
  }

  show() {
    const { list, speech, player } = this.watched;
    for (const [name, spans] of Object.entries(this.#spans)) {
      const found = Array.isArray(spans);
      const blocks = found ? spans.filter((span) => this.#shows(...span)).map((span) => this.#block(...span)) : [];
      const note = found ? !spans.length && `No ${name}` : spans;
      byId(`${name}-lane`).replaceChildren(...(note ? [make("em", { title: note }, note)] : blocks));
    }
    const [selected, cues] = [list.selected, this.script.cues.filter(({ start, end }) => this.#shows(start, end))];
    const blocks = cues.flatMap((cue) => {
      const [block, outcome] = [this.#block(cue.start, cue.end, cue.caption), speech.outcomes.get(cue.id)];
      block.classList.toggle("selected", cue === selected);
      block.classList.toggle("unspoken", Boolean(outcome && !outcome.words));
      if (!outcome?.words) return block;
      const voice = this.#block(outcome.at, outcome.at + (outcome.held ? 0 : outcome.seconds));
      return [block, Object.assign(voice, { className: "voice" })];
    });
    byId("cues-lane").replaceChildren(...blocks);
    byId("ruler").replaceChildren(...this.#ticks());
    this.follow(Math.min(Math.max(player.time(), this.#from), this.#from + this.width));
  }

  *#ticks() {
    const step = TICKS.find((each) => (each / this.width) * this.element.clientWidth > 55) ?? TICKS.at(-1);
    for (let time = step * Math.ceil(this.#from / step); time < this.#from + this.width - step / 2; time += step) {
      yield this.#block(time, time + step, clock(time));
    }
  }

  #shows(start, end) {
    return end > this.#from && start < this.#from + this.width;
  }

  #block(start, end, text) {
    const block = make("span", {}, text);
    const [left, right] = [Math.max(start, this.#from), Math.min(end, this.#from + this.width)];
    Object.assign(block.style, { left: this.#percent(left - this.#from), width: this.#percent(right - left) });
    return block;
  }

  #percent(seconds) {
    return `${(100 * seconds) / this.width}%`;
  }

  #look(from) {
    this.#from = Math.max(0, Math.min(from, this.seconds - this.width));
  }

  #zoom(factor) {
    const widest = this.seconds * Math.min(1, MOST_BLOCKS / this.script.cues.length);
    this.width = Math.min(widest, Math.max(NARROWEST, this.width * factor));
    this.#look(this.watched.player.time() - this.width / 2);
    this.show();
  }

  #jump(time) {
    this.watched.player.jump(Math.max(0, Math.min(time, this.seconds)));
  }

  #seek({ clientX }) {
    const { left, width } = this.element.getBoundingClientRect();
    this.#jump(this.#from + this.width * Math.max(0, Math.min(1, (clientX - left) / width)));
  }

  /** Up and down go to where the dialogue stops, as that is where a description can start. */
  #press(event) {
    const [now, step] = [this.watched.player.time(), event.shiftKey ? 0.1 : 1];
    const pauses = Array.isArray(this.#spans.dialogue) ? this.#spans.dialogue.map(([, end]) => end) : [];
    const time = {
      ArrowLeft: now - step,
      ArrowRight: now + step,
      ArrowDown: pauses.find((end) => end > now + 0.05) ?? now,
      ArrowUp: pauses.findLast((end) => end < now - 0.05) ?? 0,
      PageUp: now - this.width,
      PageDown: now + this.width,
      Home: 0,
      End: this.seconds,
    }[event.key];
    if (time === undefined) return;
    event.preventDefault();
    this.#jump(time);
  }
}
