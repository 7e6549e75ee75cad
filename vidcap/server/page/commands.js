// What the buttons above the cues do, and their keys. Each acts at the playhead, or on the cue that is marked.

import { attempt, byId, clock } from "./parts.js";

const NEW_SECONDS = 4;
const STEP_SECONDS = 1;
const NOUNS = { add: "new cue", edit: "edit", delete: "deletion", split: "split", merge: "merge", redraft: "new draft" };
const KEYS = { a: "add", s: "split", m: "merge", delete: "delete", backspace: "delete", e: "edit", h: "hear" };

/** `watched` has the `script`, the `player`, the `speech` and the `list`. */
export function offerCommands(watched, signal) {
  const { script, list } = watched;
  let queue = Promise.resolve(); // keys that are pressed quickly each see what the one before has done

  function marked(verb) {
    if (!list.selected) throw new Error(`There is no cue here to ${verb}. Move the playhead to one.`);
    return list.selected;
  }

  /** What is being typed into a cue is saved before anything else is done to it. */
  async function settled(cue) {
    await list.editors.get(cue.id)?.save();
    return script.find(cue.id) ?? cue;
  }

  /** The focus follows, unless it is on a button that may be pressed again. */
  function turnTo(cue) {
    if (document.activeElement === document.body || list.list.contains(document.activeElement)) list.focus(cue);
    else if (cue?.start != null) list.select(cue);
  }

  const commands = {
    add() {
      const { seconds } = script.details;
      const start = Math.max(0, Math.min(Math.round(100 * watched.player.time()) / 100, seconds - 0.5));
      const next = script.cues.find((cue) => cue.start > start + 0.5)?.start ?? seconds;
      watched.player.pause();
      list.edit({ id: `new-${Date.now()}`, isNew: true, start, end: Math.min(start + NEW_SECONDS, next), caption: "" });
    },
    edit: () => list.edit(marked("edit")),
    hear: () => watched.speech.hear(marked("hear").caption, list.selected.id),
    async split() {
      const [at, chosen] = [watched.player.time(), list.selected];
      const cue = chosen?.start < at && at < chosen.end ? chosen : (script.at(at) ?? marked("split"));
      await settled(cue);
      turnTo((await script.edit({ action: "split", cue: cue.id, at })).at(-1));
      return `Split at ${clock(at)}.`;
    },
    async merge() {
      const cue = await settled(marked("merge"));
      const next = script.cues[script.cues.indexOf(cue) + 1];
      if (!next) throw new Error("This is the last cue, so there is none after it to merge with.");
      await settled(next);
      turnTo((await script.edit({ action: "merge", cue: cue.id, other: next.id }))[0]);
      return `Merged the cues at ${clock(cue.start)} and ${clock(next.start)}.`;
    },
    async delete() {
      const cue = await settled(marked("delete"));
      const number = script.cues.indexOf(cue);
      await script.edit({ action: "delete", cue: cue.id });
      if (document.activeElement === document.body) list.focus(script.cues[number] ?? script.cues.at(-1));
      return `Deleted the cue at ${clock(cue.start)}. Undo brings it back.`;
    },
    async undo() {
      const step = script.toUndo;
      if (!step) return "There is nothing to undo.";
      turnTo((await script.undo(step))[0] ?? list.selected);
      return `Undid the ${NOUNS[step.action]}.`;
    },
    async redo() {
      const step = script.toRedo;
      if (!step) return "There is nothing to redo.";
      turnTo((await script.redo())[0] ?? list.selected);
      return `Redid the ${NOUNS[step.action]}.`;
    },
  };
  const run = (name) => (queue = queue.then(() => signal.aborted || attempt("", commands[name])));
  const playing = {
    k: () => watched.player.toggle(),
    j: () => watched.player.jump(Math.max(0, watched.player.time() - STEP_SECONDS)),
    l: () => watched.player.jump(Math.min(script.details.seconds, watched.player.time() + STEP_SECONDS)),
  };

  function press(event) {
    const { target, shiftKey, altKey } = event;
    const [key, control] = [event.key?.toLowerCase(), event.ctrlKey || event.metaKey];
    if (altKey || target.closest("form, select, header, aside")) return;
    const name = control ? { z: shiftKey ? "redo" : "undo", y: "redo" }[key] : KEYS[key];
    if (name && (control || !event.repeat)) run(name);
    else if (!control && playing[key]) playing[key]();
    else return;
    event.preventDefault();
  }

  function show() {
    byId("undo").ariaDisabled = !script.toUndo;
    byId("redo").ariaDisabled = !script.toRedo;
  }

  for (const name of ["add", "split", "merge", "delete", "undo", "redo"]) byId(name).onclick = () => run(name);
  addEventListener("keydown", press, { signal });
  script.addEventListener("change", show);
  show();
}
