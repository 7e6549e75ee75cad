// A video's script as this tab knows it. Requests go one at a time, so their answers never cross.

import { ask, post } from "./parts.js";

export const WHOLE = "whole";
export const STALE = 409;
const inOrder = (one, other) => one.start - other.start || one.end - other.end || (one.id < other.id ? -1 : 1);

/** It sends a "change" event whenever its `details` are new. */
export class Script extends EventTarget {
  #done = []; // this tab's own changes, which it undoes before any other's
  #undone = [];
  #queue = Promise.resolve();
  #refreshing = null;

  constructor(details, signal) {
    super();
    Object.assign(this, { details, signal, address: `videos/${details.video}` });
  }

  get cues() {
    return this.details.cues;
  }

  get toUndo() {
    return this.#done.at(-1) ?? this.details.undo;
  }

  get toRedo() {
    return this.#undone.at(-1);
  }

  find(id) {
    return id === WHOLE ? this.details.whole : this.cues.find((cue) => cue.id === id);
  }

  /** Of cues that overlap there, the one that started last. */
  at(time) {
    const at = Math.min(time + 0.01, this.details.seconds - 0.01);
    return this.cues.findLast(({ start, end }) => start <= at && at < end);
  }

  overlapping({ id, start, end }) {
    return this.cues.filter((cue) => cue.id !== id && cue.start < end - 0.001 && start < cue.end - 0.001);
  }

  refresh() {
    return (this.#refreshing ??= this.#inTurn(() => {
      this.#refreshing = null;
      return this.#read();
    }));
  }

  /** Resolves with the cues that it made or changed. */
  edit(edit) {
    return this.#inTurn(() =>
      this.#send(edit, (change) => {
        this.#done.push(change);
        this.#undone = [];
      }),
    );
  }

  /** `step` is a change and the name of its action. */
  undo(step) {
    this.#done = this.#done.filter(({ change }) => change !== step.change);
    const note = ({ change }) => this.#undone.push({ change, action: step.action });
    return this.#inTurn(() => this.#send({ action: "undo", change: step.change }, note));
  }

  redo() {
    const { change } = this.#undone.pop();
    return this.#inTurn(() => this.#send({ action: "undo", change }, (made) => this.#done.push(made)));
  }

  #inTurn(work) {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }

  async #read() {
    this.details = await ask(`${this.address}/details`, { signal: this.signal });
    this.dispatchEvent(new Event("change"));
  }

  async #send(edit, note) {
    let answer;
    try {
      answer = await post(`${this.address}/script`, { version: this.details.version, ...edit });
    } catch (error) {
      if (error.status === STALE) await this.#read();
      throw error;
    }
    note(answer.change);
    if (this.signal.aborted) return [];
    if (answer.cues) this.#merge(answer);
    else await this.#read();
    return answer.named.map((id) => this.find(id)).filter(Boolean);
  }

  #merge({ version, undo, whole, cues, removed }) {
    const old = new Set([...removed, ...cues.map(({ id }) => id)]);
    const all = [...this.cues.filter(({ id }) => !old.has(id)), ...cues].sort(inOrder);
    this.details = { ...this.details, version, undo, whole, cues: all };
    this.dispatchEvent(new Event("change"));
  }
}
