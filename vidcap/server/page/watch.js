// One video with its descriptions, which can be corrected, and every model's caption beside the references.

import { ask, attempt, byId, clock, make, post, tell } from "./parts.js";
import { play } from "./player.js";

export async function showVideo(parameters, signal) {
  const video = encodeURIComponent(parameters.get("video"));
  const title = byId("watch").querySelector("h1");
  title.textContent = "Video";
  for (const id of ["lines", "now", "runs", "references"]) byId(id).replaceChildren();
  byId("by-shots").hidden = true;
  tell("Describing the video…");
  const segments = parameters.has("segments") ? "?keep=true&segments=shots" : "";
  const described = await ask(`videos/${video}${segments}`, { signal });
  const lines = described.captions;
  document.title = `${(title.textContent = described.id)} – vidcap`;

  let latest = 0;
  function announce(time = latest) {
    latest = time;
    const current = Math.max(0, lines.findLastIndex((line) => (line.start ?? 0) <= time + 0.01));
    if (byId("now").textContent !== lines[current].caption) byId("now").textContent = lines[current].caption;
    [...byId("lines").children].forEach((item, number) => (item.ariaCurrent = number === current ? "true" : null));
  }
  const jump = play(byId("watch-player"), described, Number(parameters.get("t")) || 0, announce);
  byId("lines").append(...lines.map((line) => item(described.video, line, jump, announce)));
  announce();
  byId("by-shots").hidden = lines[0].start != null;
  byId("by-shots").onclick = () => (location.hash = `watch?video=${video}&segments=shots`);
  tell("");
  compare(await ask(`videos/${video}/runs`, { signal }));
}

function item(video, line, jump, changed) {
  const element = make("li");
  const where = line.start == null ? "" : ` at ${clock(line.start)}`;

  function show(focus) {
    const time = make("button", { className: "time", ariaLabel: `Jump to ${clock(line.start ?? 0)}` });
    time.append(clock(line.start ?? 0));
    time.onclick = () => jump(line.start ?? 0);
    const correct = make("button", { className: "plain", ariaLabel: `Edit the description${where}` }, "Edit");
    correct.onclick = edit;
    const mark = line.corrected ? make("span", { className: "tag" }, "corrected") : null;
    element.replaceChildren(time, make("span", { className: "text" }, line.caption, " ", mark), correct);
    if (focus) correct.focus();
  }
  function edit() {
    const field = make("input", { value: line.caption, required: true, ariaLabel: `Description${where}` });
    const cancel = make("button", { type: "button", className: "plain", onclick: () => show(true) }, "Cancel");
    const form = make("form", {}, field, make("button", {}, "Save"), cancel);
    form.onkeydown = (event) => {
      if (event.key === "Escape") show(true);
    };
    form.onsubmit = (event) => {
      event.preventDefault();
      attempt("Saving…", async () => {
        Object.assign(line, await post("corrections", { video, start: line.start, end: line.end, caption: field.value }));
        show(true);
        changed();
        return "Saved. The next vidcap train will use it.";
      });
    };
    element.replaceChildren(form);
    field.focus();
    field.select();
  }
  show(false);
  return element;
}

function compare({ runs, references, model_labelled }) {
  for (const { run, caption, split } of runs) {
    const mark = split === "train" ? make("span", { className: "tag" }, "trained on it") : null;
    byId("runs").append(make("tr", {}, make("th", { scope: "row" }, run, " ", mark), make("td", {}, caption)));
  }
  byId("references-title").textContent = model_labelled ? "References (model-labelled)" : "References";
  const items = [...new Set(references)].map((text) => make("li", {}, text));
  byId("references").append(...(items.length ? items : [make("li", { className: "quiet" }, "This video has none.")]));
}
