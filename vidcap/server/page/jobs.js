// The list of work in progress, at the foot of every view. Work never takes the focus or changes the view.

import { action, ask, button, byId, make, tell, watchAddress, worded } from "./parts.js";

const POLL_SECONDS = 0.5;
const followed = new Map(); // by the server's name for the job
const changes = new EventTarget();
let polling = false;

const isActive = (job) => job.state === "waiting" || job.state === "running";

/** Calls `listener` with each job that starts, advances or ends, until `signal` aborts. */
export const onJob = (listener, signal) =>
  changes.addEventListener("job", (event) => listener(event.detail), { signal });

export const isBeingDescribed = (video) =>
  [...followed.values()].some(({ job }) => job.video === video && job.title.startsWith("Describing"));

/** A row of the list, for work that `stop` can end. */
export class Row {
  constructor(name, stop) {
    this.name = make("strong", {}, name);
    this.state = make("span", { className: "quiet" });
    this.bar = make("progress", { ariaLabel: name });
    this.stop = button("Stop", (event) => this.onStop(event), { ariaLabel: `Stop the work on ${name}` });
    this.onStop = stop;
    this.element = make("li", {}, make("span", { className: "text" }, this.name, " ", this.state), this.bar, this.stop);
    byId("jobs").append(this.element);
    summarise();
  }

  advance(text, share) {
    this.state.textContent = share == null ? text : `${text}, ${Math.floor(100 * share)}%`;
    if (share == null) this.bar.removeAttribute("value");
    else this.bar.value = share;
    summarise();
  }

  /** Leave the row, with `text` and perhaps a link to the video, until it is closed. */
  end(text, { video, failed } = {}) {
    const name = this.name.textContent;
    this.state.replaceChildren(...worded(text));
    this.state.className = failed ? "failed" : "quiet";
    this.state.role = failed ? "alert" : null;
    this.bar.remove();
    if (video) this.stop.before(make("a", { href: watchAddress(video), ariaLabel: `Open ${name}` }, "Open"));
    Object.assign(this.stop, { textContent: "×", className: "close", ariaLabel: `Close the note about ${name}` });
    this.onStop = () => this.remove();
    if (failed) byId("work").open = true;
    summarise();
  }

  remove() {
    this.element.remove();
    summarise();
  }
}

function summarise() {
  const [all, bars] = [byId("jobs").children.length, [...byId("jobs").querySelectorAll("progress")]];
  const failed = byId("jobs").querySelectorAll(".failed").length;
  const numbers = { "in progress": bars.length, finished: all - bars.length - failed, failed };
  const parts = Object.entries(numbers).flatMap(([name, number]) => (number ? `${number} ${name}` : []));
  const overall = byId("work").querySelector("summary progress");
  byId("work").querySelector("summary span").textContent = parts.join(", ");
  overall.hidden = !bars.some((bar) => bar.value);
  overall.value = bars.reduce((sum, bar) => sum + bar.value / bars.length, 0);
  byId("work").hidden = !all;
  byId("work").open ||= !all;
  byId("clear").hidden = all - bars.length < 2;
}

/** Fold a list that would cover the page, down to its summary. */
export function makeRoom() {
  if (byId("jobs").children.length > 1) byId("work").open = false;
}

/** Show a job of the server's, and resolve with it once it has ended. A `row` that is given stays afterwards. */
export function follow(job, row) {
  if (followed.has(job.job)) {
    row?.remove();
    return followed.get(job.job).promise;
  }
  const entry = { row: row ?? new Row(job.id), stays: Boolean(row), ...Promise.withResolvers() };
  entry.row.onStop = action("", () => ask(`jobs/${job.job}`, { method: "DELETE" }));
  followed.set(job.job, entry);
  update(entry, job);
  poll();
  return entry.promise;
}

function update(entry, job) {
  const changed = JSON.stringify(job) !== JSON.stringify(entry.job);
  entry.job = job;
  if (isActive(job)) {
    entry.row.advance(job.state === "waiting" ? `${job.title}: waiting its turn` : job.title, job.progress);
  } else {
    followed.delete(job.job);
    if (job.state === "failed") entry.row.end(job.detail, { failed: true });
    else if (job.state === "done" && entry.stays) {
      entry.row.end("Added", job);
      tell(`Added ${job.id}.`);
    } else entry.row.remove();
    entry.resolve(job);
  }
  if (changed) changes.dispatchEvent(new CustomEvent("job", { detail: job }));
}

async function poll() {
  if (polling) return;
  polling = true;
  do {
    const asked = [...followed.values()];
    const jobs = await ask("jobs").catch((error) => asked.forEach(({ row }) => row.advance(error.message)));
    for (const entry of jobs ? asked : []) {
      const lost = { ...entry.job, state: "failed", detail: "The server was restarted, so this must be begun again." };
      update(entry, jobs.find(({ job }) => job === entry.job.job) ?? lost);
    }
    await new Promise((resume) => setTimeout(resume, 1000 * POLL_SECONDS));
  } while (followed.size);
  polling = false;
}

byId("clear").onclick = () => {
  for (const row of [...byId("jobs").children]) if (!row.querySelector("progress")) row.remove();
  summarise();
};

/** List the jobs that this page did not start. */
export const catchUp = () =>
  ask("jobs")
    .then((jobs) => jobs.filter(isActive).forEach((job) => follow(job)))
    .catch(() => {});

export const caughtUp = catchUp();
