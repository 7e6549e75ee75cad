// What is said in the video, following the playhead. A long transcript is shown a part at a time.

import { action, ask, button, byId, clock, count, make, setText } from "./parts.js";
import { jobsOn, onChange, request } from "./state.js";

const PART = 60; // lines

export class Transcript {
  #dialogue = null;
  #first = 0;
  #current = -1;

  /** `watched` has the `player`. */
  constructor(watched, video, signal) {
    Object.assign(this, { watched, video, signal, list: byId("said"), languages: byId("language") });
    byId("transcript").hidden = true;
    this.list.onkeydown = (event) => this.#step(event);
    this.languages.onchange = () => this.#restart();
    byId("said-earlier").onclick = () => this.#turnTo(this.#first - PART);
    byId("said-later").onclick = () => this.#turnTo(this.#first + PART);
    byId("transcribe").onclick = action("", async () => void (await request("POST", `library/index?video=${video}`)));
    let revision = null;
    onChange((overview) => {
      if (this.#dialogue?.heard !== false) return;
      this.#explain();
      if (revision !== (revision = overview.revision)) this.load().catch(() => {});
    }, signal);
  }

  get #cues() {
    return this.#dialogue?.transcripts[this.languages.selectedIndex]?.cues ?? [];
  }

  async load() {
    const dialogue = await ask(`videos/${this.video}/transcript`, { signal: this.signal });
    if (JSON.stringify(dialogue) === JSON.stringify(this.#dialogue)) return;
    this.#dialogue = dialogue;
    const names = dialogue.transcripts.map(({ language, origin }) => (language ? `${origin} (${language})` : origin));
    this.languages.replaceChildren(...names.map((name) => make("option", {}, name)));
    this.languages.hidden = names.length < 2;
    byId("transcript").hidden = false;
    this.#explain();
    this.#restart();
  }

  /** Mark the line that began last, and bring it into view. Only the list scrolls, never the page. */
  follow(time) {
    const number = this.#cues.findLastIndex(({ start }) => start <= time + 0.01);
    if (number === this.#current) return;
    this.#current = number;
    if (number >= 0 && !this.#line(number)) this.#turnTo(number);
    this.#mark();
    const line = this.#line(number);
    const top = line?.offsetTop - this.list.scrollTop;
    if (top < 0 || top + line?.offsetHeight > this.list.clientHeight) {
      this.list.scrollTop = line.offsetTop - this.list.clientHeight / 4;
    }
  }

  #explain() {
    const coming = jobsOn(this.video).some(({ makes, state }) => makes === "speech" && state !== "stopped");
    const unheard = coming ? "The transcript is on its way." : "It has not been transcribed yet.";
    setText(byId("unsaid"), this.#cues.length ? "" : this.#dialogue.heard ? "Nothing is said." : unheard);
    byId("transcribe").hidden = this.#dialogue.heard || coming;
  }

  #restart() {
    this.#current = -1;
    this.list.lang = this.#dialogue.transcripts[this.languages.selectedIndex]?.language ?? "";
    this.#turnTo(0);
    this.follow(this.watched.player.time());
  }

  #turnTo(number) {
    const cues = this.#cues;
    const hadFocus = this.list.contains(document.activeElement);
    this.#first = PART * Math.floor(Math.max(0, Math.min(number, cues.length - 1)) / PART);
    const part = cues.slice(this.#first, this.#first + PART);
    const lines = part.map(({ start, caption }) => {
      const line = button("", () => this.watched.player.jump(start), { className: "" });
      line.append(make("span", { className: "quiet" }, clock(start)), " ", make("span", {}, caption));
      return make("li", {}, line);
    });
    this.list.replaceChildren(...lines);
    Object.assign(this.list, { hidden: !cues.length, scrollTop: 0 });
    const range = `${(this.#first + 1).toLocaleString("en")}–${(this.#first + part.length).toLocaleString("en")}`;
    byId("said-part").textContent = `${range} of ${count(cues.length, "line")}`;
    byId("said-parts").hidden = cues.length <= PART;
    this.#mark();
    if (hadFocus) this.list.querySelector("[tabindex='0']").focus({ preventScroll: true });
  }

  #line(number) {
    return this.list.children[number - this.#first];
  }

  /** The whole list is one stop for the Tab key. */
  #mark() {
    const current = this.#line(this.#current);
    for (const line of this.list.children) {
      line.ariaCurrent = line === current ? "true" : null;
      line.firstChild.tabIndex = line === (current ?? this.list.firstChild) ? 0 : -1;
    }
  }

  #step(event) {
    const now = this.#first + [...this.list.children].indexOf(event.target.parentNode);
    const next = { ArrowUp: now - 1, ArrowDown: now + 1, Home: 0, End: this.#cues.length - 1 }[event.key];
    if (!this.#cues[next]) return;
    event.preventDefault();
    this.watched.player.jump(this.#cues[next].start);
    this.#line(next)?.firstChild.focus({ preventScroll: true });
  }
}
