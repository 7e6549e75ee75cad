// Switches the player to a copy of the video that speaks its descriptions, and downloads that copy.

import { follow } from "./jobs.js";
import { action, ask, attempt, byId, clock, count, make, post } from "./parts.js";

/** Has the server make the copy, unless it has it. Resolves with null if that is stopped. */
async function describedCopy(video, pause, signal) {
  const address = `videos/${video}/narration`;
  const query = `?pause=${pause}`;
  for (;;) {
    const copy = await ask(address + query, { signal }).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (copy) return { ...copy, ...clocks(copy.holds), src: `api/${address}/file${query}&key=${copy.key}` };
    const job = await follow(await post(address + query));
    signal.throwIfAborted();
    if (job.state !== "done") return null; // the list of work says why
  }
}

/** Between the original's time and the copy's, which runs on while the picture is held. */
function clocks(holds) {
  return {
    fromOriginal: (time) => holds.reduce((sum, [at, seconds]) => sum + (at < time ? seconds : 0), time),
    toOriginal: (time) => holds.reduce((left, [at, seconds]) => left - Math.min(Math.max(left - at, 0), seconds), time),
  };
}

function summary({ cues, dropped }) {
  if (!dropped.length) return `${count(cues.length, "description")} will be spoken.`;
  const times = dropped.slice(0, 10).map(({ start }) => clock(start));
  const where = `${times.join(", ")}${dropped.length > times.length ? " and later" : ""}`;
  return `There is no room for ${count(dropped.length, "description")}, at ${where}. Pause the picture to hear all.`;
}

/** `play` is given the copy to play, or nothing for the original. Returns a function to call when the details change. */
export function offerNarration(watched, play, signal) {
  const [speak, pause, note] = ["speak", "pause", "spoken"].map(byId);
  const { id, video } = watched.details;
  let [turn, words, playing] = [0, null, undefined];

  async function update() {
    const own = ++turn;
    let copy = null;
    try {
      if (speak.checked) copy = await describedCopy(video, pause.checked, signal);
    } finally {
      if (own === turn && !signal.aborted) {
        speak.checked = Boolean(copy);
        byId("now").ariaLive = copy ? "off" : "polite"; // or a screen reader would talk over the voice
        note.textContent = copy ? summary(copy) : "";
        if (copy?.src !== playing) play(copy ?? undefined);
        playing = copy?.src;
      }
    }
  }
  speak.checked = false;
  note.textContent = "";
  byId("now").ariaLive = "polite";
  speak.onchange = pause.onchange = () => attempt(speak.checked ? "Speaking the descriptions…" : "", update);
  byId("download-film").onclick = action("Making the described film…", async () => {
    const copy = await describedCopy(video, pause.checked, signal);
    if (!copy) return "";
    make("a", { href: copy.src, download: `${id}.described.mp4` }).click();
    return summary(copy);
  });
  return () => {
    const { described, cues, whole } = watched.details;
    const before = words;
    words = JSON.stringify([cues, whole]);
    byId("narration").hidden = !described;
    if (described && speak.checked && words !== before) attempt("", update);
  };
}
