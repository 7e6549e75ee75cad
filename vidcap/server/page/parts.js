// What every view needs: elements, requests and messages. Text only ever enters the page as text nodes.

const STATUS_SECONDS = 8;
export const NO_ANSWER = "The server does not answer. Is vidcap serve running?";

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const button = (text, onclick, properties = {}) =>
  make("button", { type: "button", className: "plain", onclick, ...properties }, text);

/** Only if it differs, or a screen reader would say it again, and a selection would be lost. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** As replaceChildren, but elements that stay are not touched, so they keep their focus. They must keep their order. */
export function arrange(parent, elements) {
  const wanted = new Set(elements);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const element of elements) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const two = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
}

/** With up to so many decimal `places`. */
export function exactly(seconds, places = 2) {
  const [whole, fraction] = Number(seconds).toFixed(places).split(".");
  return clock(Number(whole)) + (Number(fraction) ? `.${fraction}` : "");
}

/** What the browser keeps between visits. It may refuse to, and the page then works without. */
export const stored = {
  get: (key) => unlessRefused(() => JSON.parse(localStorage.getItem(key))),
  set: (key, value) => unlessRefused(() => localStorage.setItem(key, JSON.stringify(value))),
  remove: (key) => unlessRefused(() => localStorage.removeItem(key)),
  keys: (prefix) => unlessRefused(() => Object.keys(localStorage).filter((key) => key.startsWith(prefix))) ?? [],
};

function unlessRefused(use) {
  try {
    return use();
  } catch {
    return null;
  }
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** Of the middle frame, or of the one `at` a time. If it is not wanted `alone`, the server makes the others too. */
export const stillAddress = (video, at, alone = true) =>
  `api/videos/${video}/still${at == null ? "" : `?at=${at.toFixed(3)}&alone=${alone}`}`;

export const watchAddress = (video, t = 0) => `#watch?${new URLSearchParams({ video, t })}`;

export function refusal(status, answer) {
  const detail = status === 401 ? "This server needs its token. Reload the page to enter it." : answer?.detail;
  return Object.assign(new Error(detail ?? `The server answered ${status}.`), { status });
}

export async function ask(path, options = {}) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(NO_ANSWER);
  });
  const answer = response.status === 204 ? null : await response.json().catch(() => ({}));
  options.signal?.throwIfAborted();
  if (!response.ok) throw refusal(response.status, answer);
  return answer;
}

export const send = (method, path, body) =>
  ask(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const post = (path, body) => send("POST", path, body);

/** A message from the server, with its `commands` set as code. */
export const worded = (text) => text.split("`").map((part, number) => (number % 2 ? make("code", {}, part) : part));

function show(id, text) {
  const close = button("×", () => show(id, ""), { className: "close", ariaLabel: "Close the message" });
  byId(id).replaceChildren(...(text ? [make("span", {}, ...worded(text)), close] : []));
}

let fading = null;

export function tell(message, seconds = STATUS_SECONDS) {
  show("status", message);
  clearTimeout(fading);
  if (seconds) fading = setTimeout(() => show("status", ""), 1000 * seconds);
}

export const complain = (message) => show("problem", message);

/** Show `message` while `work` runs, and then what it returns, or why it failed. */
export async function attempt(message, work, failed = complain) {
  complain("");
  tell(message, 0);
  try {
    tell((await work()) ?? "");
  } catch (error) {
    if (error.name === "AbortError") return;
    tell("");
    failed(error.message);
  }
}

/** An event handler that makes an `attempt`, and does nothing while its last one is under way. */
export function action(message, work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    busy = true;
    await attempt(message, work);
    busy = false;
  };
}

// The second click of a double click would land on whatever the first has put there.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not([data-repeats]), a")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const id of ["status", "problem"]) show(id, "");
});
