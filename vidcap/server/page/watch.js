// One video with its script, and every model's caption beside the references.

import { offerCommands } from "./commands.js";
import { CueList } from "./cues.js";
import { dropped, showWork } from "./jobs.js";
import { offerVoices, Speech } from "./narration.js";
import { action, ask, byId, complain, make, post, watchAddress } from "./parts.js";
import { play, playSound } from "./player.js";
import { Script } from "./script.js";
import { attend, follow, jobsOn, onChange, refresh } from "./state.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

const NOTE_TIME_EVERY = 0.4; // seconds; browsers limit how often an address may change
const failed = (error) => error.name === "AbortError" || complain(error.message);
const describing = (video) =>
  jobsOn(video).filter(({ makes, state }) => makes === "description" && state !== "stopped");

export async function showVideo(parameters, signal) {
  const address = `videos/${encodeURIComponent(parameters.get("video"))}`;
  const title = byId("watch-view").querySelector("h1");
  title.textContent = "Video";
  byId("watched").hidden = byId("remove").hidden = byId("downloads").hidden = true;
  await attend({ open: parameters.get("video") }).then(refresh);
  const [details] = await Promise.all([ask(`${address}/details`, { signal }), offerVoices(signal)]);
  const { id, video, uploaded } = details;
  document.title = `${(title.textContent = id)} – vidcap`;
  byId("watched").hidden = false;
  byId("remove").hidden = !uploaded;
  byId("remove").onclick = action("", async () => {
    if (!confirm(`Delete vidcap's copy of ${id}? The file that you uploaded it from is not touched.`)) return;
    await ask(address, { method: "DELETE" });
    [...dropped].forEach((file) => file.video === video && dropped.delete(file));
    showWork();
    location.replace("#library");
  });
  byId("watched").classList.toggle("sound-only", details.sound);
  const start = Math.max(0, Number(parameters.get("t")) || 0);
  if (details.sound) return showSound(details, start, signal);
  return showFilm(details, Math.min(start, details.seconds), signal);
}

function showSound(details, start, signal) {
  const noteTime = keepInAddress(details.video, start, signal);
  const player = playSound(byId("watch-player"), details, start, (time) => {
    transcript.follow(time);
    noteTime(time);
  });
  const transcript = new Transcript({ player }, details.video, signal);
  return transcript.load();
}

function showFilm(details, start, signal) {
  const { id, video, long } = details;
  const script = new Script(details, signal);
  const { address } = script;
  const watched = { script, replay, player: play(byId("watch-player"), details, start, onTime) };
  const speech = (watched.speech = new Speech(watched));
  const timeline = new Timeline(watched);
  const list = (watched.list = new CueList(watched, () => timeline.show()));
  const noteTime = keepInAddress(video, start, signal);
  const transcript = new Transcript(watched, video, signal);
  let [last, work, revision, isCompared] = [start, null, null, long]; // a model takes long over a long video

  function show() {
    const { cues, cut, described, owned } = script.details;
    const busy = describing(video).length > 0;
    list.placeholder = cues.length ? "Its card shows the first cue." : busy ? "Describing…" : "Not described yet.";
    byId("describe").hidden = busy || described || (long && !cut);
    byId("by-shots").hidden = busy || cut;
    byId("redraft").hidden = busy || !cut || !owned;
    byId("downloads").hidden = byId("speak-label").hidden = !described;
    list.show();
    if (!list.selected) list.select(script.at(watched.player.time()));
    timeline.show();
    announce(watched.player.time());
    if (!isCompared && described && !busy) {
      isCompared = true;
      compare(address, signal).catch(failed);
    }
  }
  /** A job may begin and end between two overviews, so any change may be its description. */
  function keepUp(overview) {
    const hasWorked = work !== (work = JSON.stringify(describing(video)));
    const hasChanged = revision !== (revision = overview.revision);
    if (hasWorked || (hasChanged && !script.details.described)) script.refresh().catch(() => {});
  }
  function announce(time) {
    const { timed, whole } = script.details;
    const text = (script.at(time) ?? (timed ? null : whole))?.caption ?? "";
    if (byId("now").textContent !== text) byId("now").textContent = text;
  }
  function onTime(time) {
    if (signal.aborted) return;
    // A player reports a time more than once, and the user may have turned to another cue meanwhile.
    if (Math.abs(time - last) > 0.002) list.select(script.at(time));
    last = time;
    announce(time);
    timeline.follow(time);
    transcript.follow(time);
    noteTime(time);
  }
  function replay(copy) {
    const autoplay = watched.player.element.paused === false;
    watched.player = play(byId("watch-player"), details, watched.player.time(), onTime, copy);
    watched.player.element.autoplay = autoplay;
  }
  async function describe(query = "") {
    follow(await post(`${address}/describe${query}`))
      .then(() => script.refresh())
      .catch(() => {}); // the list of work says what went wrong
  }
  const checkFits = () => list.editors.forEach((editor) => editor.checkFit());

  /** A script that has been edited takes the model's cues only when it is asked to. */
  async function draft(query) {
    if (script.details.owned) await script.edit({ action: "redraft" });
    if (query || !script.details.described) await describe(query);
    else return "The model's cues are back around your own. Undo takes them out again.";
  }

  script.addEventListener("change", show);
  speech.addEventListener("change", show);
  speech.addEventListener("settings", checkFits);
  offerCommands(watched, signal);
  show();
  timeline.follow(start);
  timeline.load("shots");
  timeline.load("dialogue").then(checkFits);
  transcript.load().catch(failed);
  onChange(keepUp, signal);
  addEventListener("focus", () => script.refresh().catch(() => {}), { signal }); // another tab may have changed it

  for (const link of byId("downloads").querySelectorAll("a")) {
    const { format } = link.dataset;
    Object.assign(link, { href: `api/${address}?format=${format}`, download: `${id}.${format}` });
  }
  byId("next-marked").onclick = () => {
    const marked = script.cues.filter((cue) => speech.outcomes.get(cue.id)?.reason);
    const next = marked.find((cue) => cue.start > (list.selected?.start ?? watched.player.time())) ?? marked[0];
    watched.player.jump(next.start);
    list.focus(next);
  };
  byId("past-cues").onclick = () => byId("shortcuts").querySelector("summary").focus();
  byId("describe").onclick = action("", () => describe());
  byId("by-shots").onclick = action("", () => draft("?segments=shots"));
  byId("redraft").onclick = action("", () => draft(""));
  byId("compare").onclick = action("Asking each model…", () => compare(address, signal));
  byId("compare").hidden = !long;
  byId("comparison").hidden = true;
  if (list.editors.size) return "What you had not saved is still here.";
}

/** Returns a function that puts a time into the address, so that a reload or a link comes back to it. */
function keepInAddress(video, start, signal) {
  let [noted, latest, resting] = [start, start, false];
  function note() {
    if (resting || latest === noted || signal.aborted || !location.hash.includes(video)) return;
    history.replaceState(null, "", watchAddress(video, (noted = latest)));
    resting = true;
    setTimeout(() => {
      resting = false;
      note();
    }, 1000 * NOTE_TIME_EVERY);
  }
  return (time) => {
    latest = Math.round(1000 * time) / 1000;
    note();
  };
}

async function compare(address, signal) {
  const { runs, references, model_labelled } = await ask(`${address}/runs`, { signal });
  const rows = runs.map(({ run, caption, split }) => {
    const mark = split === "train" && make("span", { className: "tag" }, "trained on it");
    return make("tr", {}, make("th", { scope: "row" }, run, " ", mark), make("td", {}, caption));
  });
  byId("runs").replaceChildren(...rows);
  byId("references-title").textContent = model_labelled ? "References (model-labelled)" : "References";
  const items = [...new Set(references)].map((text) => make("li", {}, text));
  byId("references").replaceChildren(
    ...(items.length ? items : [make("li", { className: "quiet" }, "This video has none.")]),
  );
  byId("comparison").hidden = false;
  byId("compare").hidden = true;
}
