// Browse, search and add videos.

import { ask, attempt, byId, clock, count, make, stillAddress } from "./parts.js";

const LONG = 60; // seconds: a longer video is described shot by shot from the start

export async function showLibrary(parameters, signal) {
  const query = (byId("query").value = parameters.get("q") ?? "");
  byId("library").querySelector("h1").textContent = query ? `Results for “${query}”` : "Library";
  byId("cards").replaceChildren();
  byId("summary").textContent = "";
  byId("more").hidden = true;
  byId("drop").hidden = Boolean(query);
  if (!query) return addPage(signal);
  const hits = await ask(`search?${new URLSearchParams({ q: query, top: 24 })}`, { signal });
  byId("cards").append(...hits.map(card));
  return hits.length ? `${count(hits.length, "result")}, best first.` : "The library has no videos yet.";
}

async function addPage(signal) {
  const cards = byId("cards");
  const page = await ask(`videos?offset=${cards.children.length}`, { signal });
  const added = page.videos.map(card);
  if (cards.children.length) queueMicrotask(() => added[0]?.firstChild.focus());
  cards.append(...added);
  byId("summary").textContent = `${count(page.total, "video")}, described by ${page.model}`;
  byId("more").hidden = cards.children.length >= page.total;
  byId("more").onclick = () => attempt("Loading…", () => addPage(signal));
}

function card({ id, video, caption, start, end }) {
  const timed = start != null;
  const picture = make("img", { alt: "", loading: "lazy", src: stillAddress(video, timed ? (start + end) / 2 : null) });
  const link = make(
    "a",
    { href: `#watch?${new URLSearchParams({ video, t: start ?? 0 })}` },
    picture,
    make("span", { className: "caption" }, caption ?? "Open it to have it described"),
    make("span", { className: "quiet" }, timed ? `${id}, at ${clock(start)}` : id),
  );
  return make("li", {}, link);
}

function upload(file) {
  if (!file) return;
  attempt(`Describing ${file.name}…`, async () => {
    const body = new FormData();
    body.append("file", file);
    const { video, seconds } = await ask("captions?keep=true", { method: "POST", body });
    location.hash = `watch?${new URLSearchParams({ video, ...(seconds > LONG && { segments: "shots" }) })}`;
  });
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  location.hash = `library?${new URLSearchParams({ q: byId("query").value.trim() })}`;
};
byId("file").onchange = (event) => {
  upload(event.target.files[0]);
  event.target.value = "";
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").classList.toggle("armed", kind === "dragover");
    if (kind === "drop") upload(event.dataTransfer.files[0]);
  });
}
