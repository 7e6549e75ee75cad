// What the library has and what is being made, as the server last said. Every view follows this one account.

import { ask, send } from "./parts.js";

const [BUSY_SECONDS, IDLE_SECONDS, HIDDEN_SECONDS] = [0.6, 2, 10];
const FOLLOW_SECONDS = 0.3;
const changes = new EventTarget();
let [timer, asked, shown] = [null, 0, 0];
let [attention, attending] = [{}, Promise.resolve()];

/** `overview` is null until the first answer, and `problem` says why the latest request got none. */
export const state = { overview: null, problem: null };

/** Calls `listener` with each new overview, until `signal` aborts. */
export const onChange = (listener, signal) =>
  changes.addEventListener("change", () => state.overview && listener(state.overview), { signal });

/** The jobs on one video that have not ended. */
export const jobsOn = (video) => state.overview?.work.find((work) => work.video === video)?.jobs ?? [];

/** Ask now, and go on asking. */
export async function refresh() {
  const [turn, before] = [++asked, JSON.stringify(state)];
  const answer = await ask("library").then(
    (overview) => ({ overview, problem: null }),
    (error) => ({ problem: error.message }),
  );
  if (turn < shown) return;
  if (state.problem && !answer.problem) attend(attention); // a new server knows nothing of it
  shown = turn;
  Object.assign(state, answer);
  const { at_work, unread } = state.overview ?? {};
  clearTimeout(timer);
  const seconds = at_work || unread ? BUSY_SECONDS : IDLE_SECONDS;
  timer = setTimeout(refresh, 1000 * (document.hidden ? HIDDEN_SECONDS : seconds));
  if (JSON.stringify(state) !== before) changes.dispatchEvent(new Event("change"));
}

/** Make a request that starts or stops work, and show what it did. */
export async function request(method, path) {
  const answer = await ask(path, { method });
  await refresh();
  return answer;
}

/** Say which video is `open`, and which are `shown`, so that the work on them comes first. */
export function attend(now) {
  attention = now;
  const tell = () => now === attention && send("PUT", "library/attention", now).catch(() => {});
  return (attending = attending.then(tell));
}

/** Resolves with a job once it has ended. */
export async function follow(job) {
  refresh();
  while (job.state === "waiting" || job.state === "running") {
    await new Promise((resume) => setTimeout(resume, 1000 * FOLLOW_SECONDS));
    job = await ask(`jobs/${job.job}`);
  }
  await refresh();
  return job;
}

document.addEventListener("visibilitychange", () => document.hidden || attend(attention).then(refresh));
