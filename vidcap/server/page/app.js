// Shows the view that the address names: #library?q=..., #watch?video=...&t=... or #rate.

import { showLibrary } from "./library.js";
import { attempt, byId } from "./parts.js";
import { showBallot } from "./rate.js";
import { showVideo } from "./watch.js";

const VIEWS = { library: showLibrary, watch: showVideo, rate: showBallot };
let leaving = null;

function route() {
  const [named, query] = location.hash.slice(1).split("?");
  const view = Object.hasOwn(VIEWS, named) ? named : "library";
  for (const stage of document.querySelectorAll(".stage")) stage.replaceChildren();
  for (const name in VIEWS) byId(name).hidden = name !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === view ? "page" : null;
  document.title = "vidcap";
  if (leaving) byId(view).querySelector("h1").focus();
  leaving?.abort();
  leaving = new AbortController();
  attempt("Loading…", () => VIEWS[view](new URLSearchParams(query), leaving.signal));
}

addEventListener("hashchange", route);
route();
