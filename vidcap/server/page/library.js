// Browse and search the videos, keep up as they change, and come back to the same place among them.

import { absent, draw, focusOn, hit } from "./cards.js";
import { action, ask, byId, count, setText, worded } from "./parts.js";
import { attend, onChange, refresh, request, state } from "./state.js";

const PAGE = 24;
const MOST_AT_ONCE = 1000;
const MOST_SHOWN = 200; // as the server takes
const WAYS = { sight: "by sight", speech: "by speech", text: "by text on screen", description: "by description" };
const places = new Map(); // by query: how many cards there were, the scroll position, and the link that was followed
let drawnFor = null;

export function forgetPlace(query) {
  places.delete(query);
  drawnFor = null;
}

export async function showLibrary(parameters, signal) {
  const query = (byId("query").value = parameters.get("q") ?? "");
  const place = places.get(query) ?? { cards: PAGE, scroll: 0 };
  const ready = query === drawnFor;
  byId("library-view").querySelector("h1").textContent = query ? `Results for “${query}”` : "Library";
  byId("library-view").onclick = ({ target }) => (place.link = target.closest("a")?.getAttribute("href"));
  byId("drop").hidden = Boolean(query);
  byId("summary").ariaLive = query ? "polite" : "off"; // a count that climbs would never stop being read out
  if (!ready) clear();
  function resume() {
    focusOn(place.link);
    scrollTo(0, place.scroll);
    signal.addEventListener("abort", () => places.set(query, Object.assign(place, { scroll: scrollY })));
  }
  if (ready) resume();

  const noteShown = attendToCards(signal);
  const load = oneAtATime(async () => {
    await (query ? search(query, signal) : browse(place, signal));
    drawnFor = query;
    noteShown();
  });
  byId("more").onclick = action("Loading…", async () => {
    const before = byId("cards").children.length;
    place.cards = before + PAGE;
    await load();
    byId("cards").children[before]?.firstChild.focus();
  });
  await refresh();
  signal.throwIfAborted();
  let revision = state.overview?.revision;
  onChange((overview) => {
    summarise(overview, query);
    if (revision !== (revision = overview.revision)) load().catch(() => (revision = null));
  }, signal);
  if (state.overview) summarise(state.overview, query);
  await load();
  if (!ready) resume();
}

function clear() {
  drawnFor = null;
  for (const list of ["cards", "weak-hits", "away-cards"]) draw(list, []);
  for (const id of ["more", "weak", "away", "describe-all", "notes"]) byId(id).hidden = true;
  byId("summary").textContent = "";
}

/** A call that comes while `work` runs makes it run once more, however many such calls there are. */
function oneAtATime(work) {
  let [last, next] = [Promise.resolve(), null];
  function run() {
    next = null;
    return work();
  }
  return () => (next ??= last = last.then(run, run));
}

/** Returns a function to call when the cards have changed. */
function attendToCards(signal) {
  const visible = new Set();
  let told = null;
  const observer = new IntersectionObserver((changes) => {
    for (const { target, isIntersecting } of changes) visible[isIntersecting ? "add" : "delete"](target);
    const shown = [...byId("cards").children].filter((card) => visible.has(card)).map(({ video }) => video);
    if (told !== (told = shown.join())) attend({ shown: shown.slice(0, MOST_SHOWN) });
  });
  signal.addEventListener("abort", () => observer.disconnect());
  return () => [...byId("cards").children].forEach((card) => observer.observe(card));
}

function summarise(overview, query) {
  const { videos, sounds, described, model, lacking, coming, unindexed, unread, folders, absences, away } = overview;
  if (!query) {
    const share = described ? `${described.toLocaleString("en")} described by ${model}` : "none described yet";
    const parts = [
      videos ? `${count(videos, "video")}, ${share}` : !sounds && !away && "No videos yet",
      sounds && count(sounds, "sound file"),
      away && `${away.toLocaleString("en")} out of reach`,
    ];
    setText(byId("summary"), parts.filter(Boolean).join(" · "));
  }
  byId("describe-all").hidden = Boolean(query) || !lacking.description;
  byId("describe-all").title = `Have ${model} describe ${count(lacking.description, "video")}`;

  const ways = Object.keys(WAYS).filter((need) => coming[need] && (query || need !== "description"));
  const toCome = ways.map((need) => `${count(coming[need], "file")} ${WAYS[need]}`);
  if (unread) toCome.unshift(`${count(unread, "new file")} to read`);
  const refreshing = query ? " The results refresh by themselves." : "";
  note("coming", toCome.length && `Still to come in search: ${toCome.join(", ")}.${refreshing}`);
  const missing = ["sight", "speech", "text"].filter((need) => lacking[need]).map((need) => WAYS[need]);
  const either = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(missing);
  note("unindexed", unindexed && `${count(unindexed, "file")} cannot yet be found ${either}.`);
  note("absent", absences.map((sentence) => `Left out ${sentence}`).join(" "));
  note("folders", !query && folders.length && `Watching ${folders.join(", ")}`);
  byId("notes").hidden = !byId("notes").querySelector("p:not([hidden])");
}

function note(id, text) {
  const words = byId(id).firstElementChild;
  byId(id).hidden = !text;
  if (text && words.textContent !== text.replaceAll("`", "")) words.replaceChildren(...worded(text));
}

async function search(query, signal) {
  const hits = await ask(`search?${new URLSearchParams({ q: query, top: PAGE, describe: false })}`, { signal });
  const [good, weak] = [true, false].map((wanted) => hits.filter((each) => each.good === wanted));
  if (drawnFor !== query || !good.length !== !byId("cards").children.length) byId("weak").open = !good.length;
  draw("cards", good, hit);
  draw("weak-hits", weak, hit);
  byId("weak").hidden = !weak.length;
  setText(byId("weak").firstElementChild, `${weak.length} weak ${weak.length === 1 ? "match" : "matches"}`);
  const none = hits.length ? "No good match. These come nearest." : "Nothing that is indexed so far matches.";
  setText(byId("summary"), good.length ? `${count(good.length, "good result")}.` : none);
}

async function browse(place, signal) {
  const videos = [];
  let page;
  do {
    const limit = Math.min(place.cards - videos.length, MOST_AT_ONCE);
    page = await ask(`videos?offset=${videos.length}&limit=${limit}`, { signal });
    videos.push(...page.videos);
  } while (page.videos.length && videos.length < Math.min(place.cards, page.total));
  let away = { videos: [], total: 0 };
  if (state.overview?.away) away = await ask(`videos?away=true&limit=${PAGE}`, { signal });
  draw("cards", videos);
  draw("away-cards", away.videos, absent);
  byId("more").hidden = videos.length >= page.total;
  byId("away").hidden = !away.total;
  setText(byId("more-away"), away.total > PAGE ? `And ${(away.total - PAGE).toLocaleString("en")} more.` : "");
}

/** The button goes once the work has begun, so the focus moves to the heading. */
const begin = (path, verb) =>
  action("", async () => {
    const number = await request("POST", path);
    byId("library-view").querySelector("h1").focus({ preventScroll: true });
    return `${verb} ${count(number, "file")} in the background.`;
  });
byId("describe-all").onclick = begin("library/describe", "Describing");
byId("index-all").onclick = begin("library/index", "Indexing");
