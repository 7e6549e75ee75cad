// Shows the view that the address names: #library?q=..., #watch?video=...&t=... or #rate.

import { makeRoom } from "./jobs.js";
import { forgetPlace, showLibrary } from "./library.js";
import { attempt, byId, worded } from "./parts.js";
import { showBallot } from "./rate.js";
import { attend } from "./state.js";
import "./uploads.js";
import { showVideo } from "./watch.js";

const VIEWS = { library: showLibrary, watch: showVideo, rate: showBallot };
let leaving = null;

function reveal(view, focus) {
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== `${view}-view`;
  if (focus) byId(`${view}-view`).querySelector("h1").focus({ preventScroll: true });
}

function route() {
  const [named, query] = location.hash.slice(1).split("?");
  const view = Object.hasOwn(VIEWS, named) ? named : "library";
  const first = !leaving;
  leaving?.abort();
  leaving = new AbortController();
  for (const stage of document.querySelectorAll(".stage")) stage.replaceChildren();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === view ? "page" : null;
  document.title = "vidcap";
  reveal(view, !first);
  makeRoom();
  attend({});
  scrollTo(0, 0);
  attempt("Loading…", () => VIEWS[view](new URLSearchParams(query), leaving.signal), showFailure);
}

function showFailure(message) {
  reveal("failure", true);
  byId("cause").replaceChildren(...worded(message));
}

/** An address that is already shown gives no hashchange. */
function go(hash) {
  if (location.hash === hash) route();
  else location.hash = hash;
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  const q = byId("query").value.trim();
  forgetPlace(q);
  go(q ? `#library?${new URLSearchParams({ q })}` : "#library");
};
for (const link of document.querySelectorAll("a[data-view]")) {
  link.onclick = () => void (location.hash === link.hash && route());
}
byId("retry").onclick = route;
history.scrollRestoration = "manual"; // the library does it, once its cards are there
addEventListener("hashchange", route);
route();
