// What every view needs: elements, requests and messages. Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child != null));
  return element;
}

export function clock(seconds) {
  const whole = Math.floor(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  const two = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(whole % 60)}`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const stillAddress = (video, at) => `api/videos/${video}/still${at == null ? "" : `?at=${at.toFixed(2)}`}`;

export async function ask(path, options = {}) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is vidcap serve running?");
  });
  const answer = response.status === 204 ? null : await response.json().catch(() => ({}));
  options.signal?.throwIfAborted();
  if (!response.ok) throw new Error(answer.detail ?? `The server answered ${response.status}.`);
  return answer;
}

export const post = (path, body) =>
  ask(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export function tell(message) {
  byId("status").textContent = message;
}

/** Show `message` while `work` runs, and then what it returns, or why it failed. */
export async function attempt(message, work) {
  byId("problem").textContent = "";
  tell(message);
  try {
    tell((await work()) ?? "");
  } catch (error) {
    if (error.name === "AbortError") return;
    tell("");
    byId("problem").textContent = error.message;
  }
}
