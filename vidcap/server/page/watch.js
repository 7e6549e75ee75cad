// One video with its descriptions, and every model's caption beside the references.

import { caughtUp, follow, isBeingDescribed, onJob } from "./jobs.js";
import { Lines } from "./lines.js";
import { offerNarration } from "./narration.js";
import { action, ask, byId, complain, make, post } from "./parts.js";
import { play } from "./player.js";

export async function showVideo(parameters, signal) {
  const address = `videos/${encodeURIComponent(parameters.get("video"))}`;
  const title = byId("watch-view").querySelector("h1");
  title.textContent = "Video";
  byId("watched").hidden = byId("remove").hidden = true;
  await caughtUp;
  const watched = { details: await ask(`${address}/details`, { signal }), refresh };
  const { id, video, long, cut, uploaded, described } = watched.details;
  const [whole, cues] = [new Lines(byId("whole"), watched), new Lines(byId("lines"), watched)];
  const failed = (error) => error.name === "AbortError" || complain(error.message);
  const showNarration = offerNarration(watched, replay, signal);
  let [asked, shown] = [0, 0]; // answers may come out of order

  async function refresh() {
    const turn = ++asked;
    const details = await ask(`${address}/details`, { signal });
    if (turn > shown) [watched.details, shown] = [details, turn];
    show();
  }
  function show() {
    const { details } = watched;
    const busy = isBeingDescribed(video);
    const placeholder = details.cues.length
      ? "Its card shows the first cue."
      : busy
        ? "Describing…"
        : "Not described yet.";
    whole.show([details.whole ?? { start: null, end: null, placeholder }]);
    cues.show(details.cues);
    byId("cues").hidden = !details.cues.length;
    byId("describe").hidden = busy || details.described || (long && !details.cut);
    byId("by-shots").hidden = busy || details.cut;
    byId("downloads").hidden = !details.described;
    showNarration();
    announce(watched.player.time());
  }
  function replay(copy) {
    const stage = byId("watch-player");
    const autoplay = stage.querySelector("video")?.paused === false;
    watched.player = play(stage, watched.details, watched.player.time(), announce, copy);
    stage.querySelector("video").autoplay = autoplay;
  }
  function announce(time) {
    const { details } = watched;
    const at = Math.min(time + 0.01, details.seconds - 0.01);
    const line = details.cues.find(({ start, end }) => start <= at && at < end);
    const text = (line ?? (details.cut ? null : details.whole))?.caption ?? "";
    if (byId("now").textContent !== text) byId("now").textContent = text;
    cues.follow(line);
  }
  const describe = async (query = "") => void follow(await post(`${address}/describe${query}`));

  document.title = `${(title.textContent = id)} – vidcap`;
  byId("watched").hidden = false;
  byId("remove").hidden = !uploaded;
  watched.player = play(byId("watch-player"), watched.details, Number(parameters.get("t")) || 0, announce);
  show();
  onJob((job) => job.video === video && refresh().catch(failed), signal);
  for (const link of byId("downloads").querySelectorAll("a")) {
    Object.assign(link, {
      href: `api/${address}?format=${link.dataset.format}`,
      download: `${id}.${link.dataset.format}`,
    });
  }
  byId("describe").onclick = action("", describe);
  byId("by-shots").onclick = action("", () => describe("?segments=shots"));
  byId("remove").onclick = action("", async () => {
    if (!confirm(`Delete vidcap's copy of ${id}? The file that you uploaded it from is not touched.`)) return;
    await ask(address, { method: "DELETE" });
    location.replace("#library");
  });
  byId("compare").onclick = action("Asking each model…", () => compare(address, signal));
  byId("compare").hidden = !long;
  byId("comparison").hidden = true;
  // A model takes long over a long video, so that waits to be asked for.
  if (!described && (cut || !long) && !isBeingDescribed(video)) await describe().catch(failed);
  if (!long) compare(address, signal).catch(failed);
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
