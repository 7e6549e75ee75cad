// Speech for one video: the choice of voice, what becomes of each cue, hearing them, and the described film.

import { action, ask, attempt, byId, complain, count, make, post, stored } from "./parts.js";
import { follow } from "./state.js";
import { Voice } from "./voice.js";

/** It sends a "change" event when its `outcomes` are new, and a "settings" event when the voice or the pausing is. */
export class Speech extends EventTarget {
  outcomes = new Map(); // by cue's id; empty until speech has been asked for
  #wanted = false;
  #updating = null;
  #outdated = false;
  #copy = undefined; // the address of the film that plays in place of the original

  /** `watched` has the `script`, the `player`, and `replay`, which is given a copy to play in its place. */
  constructor(watched) {
    super();
    Object.assign(this, { watched, script: watched.script, signal: watched.script.signal });
    Object.assign(this, { voice: new Voice(this.signal), plays: watched.player.plays });
    const [speak, pause, voices] = ["speak", "pause", "voice"].map(byId);
    speak.checked = false;
    pause.checked = stored.get("pause") ?? false;
    speak.onchange = () => {
      this.voice.wake();
      this.#wanted ||= speak.checked;
      if (!speak.checked) this.voice.accompany(null, []);
      attempt(speak.checked ? "Speaking the descriptions…" : "", () => this.#update());
    };
    pause.onchange = voices.onchange = () => {
      stored.set("pause", pause.checked);
      stored.set("voice", voices.value);
      this.dispatchEvent(new Event("settings"));
      attempt("", () => this.#update());
    };
    byId("download-film").onclick = action("Making the described film…", () => this.#download());
    let known = null;
    this.script.addEventListener("change", () => {
      const { version, described, whole, cues } = this.script.details;
      const before = known;
      known = JSON.stringify([version, described, whole, cues.length, cues[0]]); // a draft has no version
      if (known === before) return;
      this.#update().catch((error) => error.name === "AbortError" || complain(error.message));
    });
    this.#show([]);
  }

  /** Recordings are asked for by their words, so a line can be heard before it is saved. */
  async hear(text, id) {
    if (!text.trim()) throw new Error("Type some words first.");
    const address = this.#recording(text);
    await this.voice.say(`api/${address}`, this.outcomes.get(id)?.tempo).catch(async (error) => {
      if (error.name === "AbortError") return;
      await ask(address); // which says why
      throw error;
    });
  }

  fit(trial) {
    return post(this.#address("fit"), trial);
  }

  #address(route, more = {}) {
    const voice = byId("voice").value;
    const query = new URLSearchParams({ pause: byId("pause").checked, ...(voice && { voice }), ...more });
    return `${this.script.address}/${route}?${query}`;
  }

  #recording(text) {
    return this.#address("speech", { text });
  }

  /** What the server has at `route`, once a job has made it if need be. Null if that job fails or is stopped. */
  async #made(route) {
    for (;;) {
      const found = await ask(this.#address(route), { signal: this.signal }).catch((error) => {
        if (error.status !== 404) throw error;
      });
      if (found) return found;
      const job = await follow(await post(this.#address(route)));
      this.signal.throwIfAborted();
      if (job.state !== "done") return null; // the list of work says why
    }
  }

  /** One at a time, and once more if anything has changed meanwhile. */
  #update() {
    this.#outdated = true;
    return (this.#updating ??= this.#catchUp().finally(() => (this.#updating = null)));
  }

  async #catchUp() {
    try {
      while (this.#wanted && this.#outdated) {
        this.#outdated = false;
        const plan = this.script.details.described ? await this.#made("plan") : [];
        if (!plan) return this.#giveUp();
        if (this.#outdated) continue;
        this.#show(plan);
        await this.#speak(byId("speak").checked ? plan.filter(({ words }) => words) : []);
      }
    } catch (error) {
      if (!this.signal.aborted) this.#giveUp();
      throw error;
    }
  }

  #giveUp() {
    this.#wanted = byId("speak").checked = false;
    this.voice.accompany(null, []);
    this.#show([]);
  }

  /** A browser that cannot play the original is given the described film instead. */
  async #speak(spoken) {
    byId("now").ariaLive = spoken.length ? "off" : "polite"; // or a screen reader would talk over the voice
    if (await this.plays) {
      const lines = spoken.map((line) => ({ ...line, src: `api/${this.#recording(line.words)}` }));
      return this.voice.accompany(this.watched.player.element, lines);
    }
    const film = spoken.length ? await this.#film() : null;
    if (film?.src !== this.#copy) this.watched.replay(film ?? undefined);
    this.#copy = film?.src;
  }

  async #film() {
    const film = await this.#made("narration");
    return film && { ...clocks(film.holds), src: `api/${this.#address("narration/file", { key: film.key })}` };
  }

  async #download() {
    this.#wanted = true;
    await this.#update();
    if (!this.#wanted) return "";
    const plan = [...this.outcomes.values()];
    if (!plan.some(({ words }) => words)) throw new Error(`No film was made. ${summary(plan) || "Add a cue first."}`);
    const film = await this.#film();
    if (!film) return "";
    make("a", { href: film.src, download: `${this.script.details.id}.described.mp4` }).click();
    return summary([...this.outcomes.values()]);
  }

  #show(plan) {
    this.outcomes = new Map(plan.map((outcome) => [outcome.cue, outcome]));
    byId("spoken").textContent = summary(plan);
    byId("next-marked").hidden = !plan.some(({ reason, cue }) => reason && cue !== "whole");
    if (!plan.length) byId("now").ariaLive = "polite";
    this.dispatchEvent(new Event("change"));
  }
}

export async function offerVoices(signal) {
  const names = await ask("voices", { signal });
  const languages = new Intl.DisplayNames("en", { type: "language" });
  const options = names.map((value) => {
    const [locale, name] = value.split("-");
    const title = name === "ljspeech" ? "LJ Speech" : name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
    const text = `${title}, ${languages.of(locale.replace("_", "-"))}`;
    return make("option", { value, selected: value === stored.get("voice") }, text);
  });
  byId("voice").replaceChildren(...options);
}

/** Between the original's time and the film's, which runs on while the picture is held. */
function clocks(holds) {
  return {
    fromOriginal: (time) => holds.reduce((sum, [at, seconds]) => sum + (at < time ? seconds : 0), time),
    toOriginal: (time) => holds.reduce((left, [at, seconds]) => left - Math.min(Math.max(left - at, 0), seconds), time),
  };
}

function summary(plan) {
  if (!plan.length) return "";
  const spoken = plan.filter(({ words }) => words);
  const shortened = spoken.filter(({ reason }) => reason).length;
  const number = spoken.length < plan.length ? `${spoken.length.toLocaleString("en")} of ` : "";
  const sentences = [
    `${number}${count(plan.length, "description")} will be spoken${shortened ? `, ${shortened} shortened` : ""}.`,
    plan.some(({ reason }) => reason) && "The list says why.",
    plan.some(({ dropped }) => dropped) && "Pause the picture to make room.",
  ];
  return sentences.filter(Boolean).join(" ");
}
