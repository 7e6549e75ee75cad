// The list of work at the foot of every view: a row for each file, and failures first. It never takes the focus.

import { action, arrange, button, byId, count, make, setText, watchAddress, worded } from "./parts.js";
import { onChange, refresh, request, state } from "./state.js";

const FEW = 3; // rows; a longer list folds itself away
const rows = new Map(); // their elements, by file
let [hadFailed, wasLong] = [false, false];

/**
 * The files that were dropped on this tab. Each has a `name` and its `text`, and may have a `share` that is sent, a
 * function to `stop` the sending, and a mark that it `failed`. Once the library has it, it has its `video`.
 */
export const dropped = new Set();

function entries() {
  const byVideo = new Map([...dropped].map((file) => [file.video, file]));
  const work = (state.overview?.work ?? []).map((each) => ofWork(each, byVideo.get(each.video)));
  const shown = new Set(work.map(({ key }) => key));
  const hasOwnRow = (file) => !file.video || (byVideo.get(file.video) === file && !shown.has(file.video));
  const files = [...dropped].filter(hasOwnRow);
  const rank = ({ failure, stop, isStopping }) => (failure ? 0 : stop || isStopping ? 1 : 2);
  return [...files.map(ofFile), ...work].sort((one, other) => rank(one) - rank(other));
}

function ofFile(file) {
  const { name, text, share, stop, failed, video } = file;
  const words = failed ? { failure: text } : { text: withShare(text, share) };
  return { key: video ?? file, name, video, share, stop, ...words, close: () => forget([file]) };
}

function ofWork({ id, video, listed, jobs, failures }, file) {
  const job = jobs.find((each) => each.state !== "stopped");
  const isStopping = !job && jobs.length > 0;
  const doing = job?.state === "waiting" ? `${job.title}: waiting its turn` : withShare(job?.title, job?.progress);
  const text = isStopping ? "Stopping, once the clip in hand is done" : doing;
  const causes = new Map(failures.toReversed().map(({ title, detail }) => [detail, `${title} failed: ${detail}`]));
  const stop = () => request("DELETE", video ? `jobs?video=${video}` : `jobs/${job.job}`);
  return {
    key: video ?? id,
    name: file?.name ?? id,
    video: listed ? video : null,
    text: [file?.known && file.text, text].filter(Boolean).join(" · "),
    failure: [...causes.values()].join(" "),
    share: job?.state === "running" ? job.progress : 0,
    isStopping,
    stop: job && stop,
    close: () => request("DELETE", `failures?job=${failures[0].job}`).then(() => forget([file])),
  };
}

const withShare = (text, share) => (share ? `${text}, ${Math.floor(100 * share)}%` : text);

function forget(files) {
  files.forEach((file) => dropped.delete(file));
  showWork();
}

/** An element is kept for as long as its file is listed, so that its button keeps the focus. */
function row({ key, name, video, text = "", failure = "", share, isStopping, stop, close }) {
  if (!rows.has(key)) {
    const words = [make("strong"), ...["failed", "quiet"].flatMap((className) => [" ", make("span", { className })])];
    const link = make("a", {}, "Open");
    rows.set(key, make("li", {}, make("span", { className: "text" }, ...words), make("progress"), link, button("")));
  }
  const element = rows.get(key);
  const [{ children: words }, bar, link, control] = element.children;
  setText(words[0], name);
  if (words[1].textContent !== failure.replaceAll("`", "")) words[1].replaceChildren(...worded(failure));
  words[1].role = failure ? "alert" : null;
  setText(words[2], text);
  Object.assign(bar, { hidden: !stop && !isStopping, ariaLabel: name });
  if (share == null || isStopping) bar.removeAttribute("value");
  else bar.value = share;
  Object.assign(link, { hidden: !video, href: watchAddress(video), ariaLabel: `Open ${name}` });
  setText(control, stop ? "Stop" : "×");
  Object.assign(control, {
    hidden: Boolean(isStopping),
    className: stop ? "plain" : "close",
    ariaLabel: stop ? `Stop the work on ${name}` : `Close the note about ${name}`,
    onclick: action("", async () => void (await (stop ?? close)())),
  });
  return element;
}

export function showWork() {
  const { at_work = 0, failed = 0, work = [] } = state.overview ?? {};
  const [listed, files] = [entries(), [...dropped]];
  const numbers = {
    failed: failed + files.filter((file) => file.failed).length,
    "in progress": at_work + files.filter((file) => file.stop).length,
    finished: listed.filter(({ failure, stop, isStopping }) => !failure && !stop && !isStopping).length,
  };
  const focused = byId("jobs").contains(document.activeElement) && document.activeElement;
  arrange(byId("jobs"), listed.map(row));
  if (focused) focused.focus({ preventScroll: true });
  for (const [key, element] of rows) if (!element.isConnected) rows.delete(key);

  const parts = Object.entries(numbers)
    .filter(([, number]) => number)
    .map(([name, number]) => `${number.toLocaleString("en")} ${name}`);
  const summary = byId("work").querySelector("summary");
  setText(summary, state.problem && at_work ? "The server does not answer" : parts.join(", "));
  summary.className = numbers.failed ? "alarming" : "";
  const more = at_work - work.filter(({ jobs }) => jobs.length).length;
  setText(byId("more-work"), more > 0 ? `${count(more, "more file")} in line.` : "");
  byId("stop-all").hidden = numbers["in progress"] < 2;
  byId("clear").hidden = numbers.failed + numbers.finished < 2;
  byId("work").hidden = !listed.length;

  const [hasFailed, isLong] = [numbers.failed > 0, listed.length > FEW];
  if (isLong && !wasLong && !hasFailed && !dropped.size) fold(true);
  if ((hasFailed && !hadFailed) || !listed.length) fold(false);
  [hadFailed, wasLong] = [hasFailed, isLong];
}

export const fold = (folded) => (byId("work").querySelector("details").open = !folded);

/** Fold a list that would cover the page, down to its summary. */
export function makeRoom() {
  if (byId("jobs").children.length > 1) fold(true);
}

byId("stop-all").onclick = action("", async () => {
  for (const file of dropped) file.stop?.();
  await request("DELETE", "jobs");
});
byId("clear").onclick = action("", async () => {
  await request("DELETE", "failures");
  forget([...dropped].filter((file) => !file.stop));
});
onChange(showWork);
refresh();
