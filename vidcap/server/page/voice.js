// Speaks cues over the original video, each from its own small recording, so that an edit makes nothing else again.

import { listening } from "./player.js";

const TICK = 0.03; // seconds
const DUCKED = 10 ** (-8 / 20); // as in the film
const RAMP = 0.06; // seconds

export class Voice {
  #sound = new Audio();
  #lines = []; // in order; each has `src`, `at`, `tempo` and `held`
  #waiting = [];
  #line = null; // the one that is being spoken
  #from = 0; // lines that start before this time have had their turn
  #video = null;
  #context = null;
  #gain = null;

  constructor(signal) {
    this.signal = signal;
    this.#sound.onended = this.#sound.onerror = () => this.#finish();
    signal.addEventListener("abort", () => {
      this.#stop();
      this.#context?.close();
    });
  }

  /** Browsers allow sound only if this is called as the user clicks. */
  wake() {
    (this.#context ??= new AudioContext()).resume();
  }

  /** One recording, now. Rejects if it cannot be played. */
  async say(src, tempo = 1) {
    this.#stop();
    await this.#play(src, tempo, false);
  }

  /** Speak these lines as `video` plays. With none, it is silent. */
  accompany(video, lines) {
    if (!lines.length) this.#stop();
    this.#lines = lines;
    if (this.#video || !lines.length) return;
    [this.#video, this.#from] = [video, video.currentTime];
    this.#gain = new GainNode(this.#context); // so that the user's own volume stays as it is
    this.#context.createMediaElementSource(video).connect(this.#gain).connect(this.#context.destination);
    const on = (name, listener) => video.addEventListener(name, listener, { signal: this.signal });
    on("seeking", () => {
      if (this.#line) this.#stop();
      this.#from = video.currentTime;
    });
    on("pause", () => this.#line && !video.ended && this.#sound.pause());
    on("play", () => this.#line && this.#sound.play().catch(() => {}));
    on("ended", () => this.#tick(Infinity));
    on("volumechange", () => Object.assign(this.#sound, { volume: video.volume, muted: video.muted }));
    const timer = setInterval(() => video.paused || video.seeking || this.#tick(video.currentTime), 1000 * TICK);
    this.signal.addEventListener("abort", () => clearInterval(timer));
  }

  #tick(now) {
    const until = now + TICK;
    this.#waiting.push(...this.#lines.filter(({ at }) => this.#from - 0.001 <= at && at < until - 0.001));
    this.#from = Math.max(this.#from, until);
    if (!this.#line && this.#waiting.length) this.#next();
  }

  #next() {
    const line = (this.#line = this.#waiting.shift());
    if (line.held) this.#video.playbackRate = 0; // unlike a pause, this leaves the player's own button working
    else this.#duck(DUCKED);
    const failed = ({ name }) => name !== "AbortError" && this.#line === line && this.#finish(); // a pause aborts it
    this.#play(line.src, line.tempo * listening.playbackRate, listening.muted).catch(failed);
  }

  #play(src, playbackRate, muted) {
    return Object.assign(this.#sound, { src, playbackRate, muted, volume: listening.volume }).play();
  }

  #finish() {
    if (!this.#line) return;
    if (this.#video.playbackRate === 0) this.#video.playbackRate = listening.playbackRate;
    this.#duck(1);
    this.#line = null;
    if (this.#waiting.length) this.#next();
  }

  #stop() {
    this.#waiting = [];
    this.#finish();
    this.#sound.pause();
  }

  #duck(level) {
    this.#gain.gain.setTargetAtTime(level, this.#context.currentTime, RAMP);
  }
}
