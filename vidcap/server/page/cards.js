// The lists of videos and of a search's hits. An item that stays the same keeps its element, and a card its picture.

import { arrange, byId, clock, make, stillAddress, tell, watchAddress } from "./parts.js";

const MATCHED = { sight: "Seen", speech: "Said", text: "On screen", description: "Described", name: "File name" };
const drawn = new Map(); // by list: its elements, by what they show

/** `kind` makes an item's element. */
export function draw(id, items, kind = card) {
  const [list, old] = [byId(id), drawn.get(id) ?? new Map()];
  const pictures = new Map([...list.querySelectorAll("img")].map((image) => [image.getAttribute("src"), image]));
  const focused = list.querySelector("a:focus")?.getAttribute("href");
  const keys = items.map((item) => JSON.stringify({ ...item, score: null }));
  for (const key of keys) pictures.delete(old.get(key)?.querySelector("img")?.getAttribute("src"));
  drawn.set(id, new Map(keys.map((key, number) => [key, old.get(key) ?? kind(items[number], pictures)])));
  arrange(list, [...drawn.get(id).values()]);
  focusOn(focused);
}

export function focusOn(address) {
  const links = address ? [...byId("library-view").querySelectorAll("a")] : [];
  links.find((link) => link.getAttribute("href") === address)?.focus({ preventScroll: true });
}

function picture({ video, sound, start, end, time }, spare) {
  if (sound) return make("span", { className: "picture sound" });
  const src = stillAddress(video, time ?? (start == null ? null : (start + end) / 2));
  const image = spare.get(src) ?? make("img", { className: "picture", alt: "", loading: "lazy", src });
  image.onerror = () => image.replaceWith(make("span", { className: "picture" }));
  spare.delete(src);
  return image;
}

function card(item, spare) {
  const { id, video, caption, sound, coming, start } = item;
  const lacking = sound ? "A sound recording" : coming ? "A description is on its way" : "Not described yet";
  const text = make("span", { className: caption ? "caption" : "caption lacking" }, caption ?? lacking);
  const link = make("a", { href: watchAddress(video, start ?? 0) }, picture(item, spare), text, named(id));
  return make("li", { video }, link);
}

/** It says what matched, and quotes that. */
export function hit(item, spare) {
  const { id, video, caption, start, matched, quote, good } = item;
  const words = matched === "sight" ? "" : quote;
  const tag = make("span", { className: "tag" }, good ? MATCHED[matched] : `${MATCHED[matched]}, weak match`);
  const text = make(
    "span",
    { className: "caption" },
    tag,
    " ",
    words && make("q", {}, words),
    caption && caption !== words && make("span", { className: words ? "also" : "" }, caption),
  );
  const where = named(start == null ? id : `${id}, at ${clock(start)}`);
  const link = make("a", { href: watchAddress(video, start ?? 0) }, picture(item, spare), text, where);
  return make("li", { video, className: "hit" }, link, download(item));
}

function download({ id, video, start, end }) {
  const times = start == null ? "" : `?${new URLSearchParams({ start, end })}`;
  const name = `${id.replaceAll("/", "-")}${start == null ? "" : `-${Math.floor(start)}s`}.mp4`;
  const label = `Download ${start == null ? id : `the moment at ${clock(start)} of ${id}`} as .mp4`;
  const onclick = () => tell("Cutting it out. The download starts when that is done.");
  const href = `api/videos/${video}/moment${times}`;
  return make("a", { className: "save", href, download: name, ariaLabel: label, onclick }, ".mp4");
}

/** Of a video that is out of reach, so it opens nothing. */
export function absent({ id, caption }) {
  const tag = make("span", { className: "tag warning" }, "Out of reach");
  const text = make("span", { className: "caption" }, tag, " ", caption);
  return make("li", {}, make("div", {}, make("span", { className: "picture" }), text, named(id)));
}

const named = (text) => make("span", { className: "quiet" }, text);
