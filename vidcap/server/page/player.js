// Plays a library video, or steps through its frames if the browser cannot.

import { clock, make, stillAddress } from "./parts.js";

const STEP = 1 / 3;

/** As the user last set them. Each new player starts with them. */
export const listening = { volume: 1, muted: false, playbackRate: 1 };

/**
 * Fills `stage`, and returns its controls. `onTime` hears of every change of time.
 * `plays` resolves with whether the browser can play the format.
 * A `copy` plays in place of the video, and all times are still the original's.
 */
export function play(stage, { video, id, seconds }, start, onTime = () => {}, copy = {}) {
  const { src = `api/videos/${video}/file`, toOriginal = Number, fromOriginal = Number } = copy;
  const element = make("video", {
    src,
    poster: stillAddress(video, start || null),
    controls: true,
    playsInline: true,
    ariaLabel: id,
    defaultPlaybackRate: listening.playbackRate,
    ...listening,
  });
  let controls = {
    jump: (time) => (element.currentTime = fromOriginal(time)),
    run: (playing) => (playing ? element.play().catch(() => {}) : element.pause()),
    playing: () => !element.paused,
  };
  let now = start;
  const { promise: plays, resolve } = Promise.withResolvers();
  const report = (time) => onTime((now = time));
  const useFrames = () => {
    resolve(false);
    if (element.isConnected) controls = showFrames(stage, video, id, seconds, now, report);
  };
  element.onerror = useFrames;
  element.onloadedmetadata = () => {
    if (!element.videoWidth) return useFrames(); // a browser that can decode only the sound reports no error
    resolve(true);
    controls.jump(now);
  };
  element.ontimeupdate = element.onseeking = () => element.isConnected && report(toOriginal(element.currentTime));
  element.onvolumechange = () => Object.assign(listening, { volume: element.volume, muted: element.muted });
  element.onratechange = () => (listening.playbackRate = element.playbackRate || listening.playbackRate);
  stage.className = "stage";
  stage.replaceChildren(element);
  return {
    element,
    plays,
    time: () => (element.isConnected && element.readyState ? toOriginal(element.currentTime) : now),
    pause: () => controls.run(false),
    toggle: () => controls.run(!controls.playing()),
    jump(time) {
      controls.jump(time);
      report(time);
    },
  };
}

/** As `play`, for a sound file. */
export function playSound(stage, { video, id }, start, onTime) {
  const element = make("audio", { src: `api/videos/${video}/file`, controls: true, ariaLabel: id, ...listening });
  let now = start;
  element.onloadedmetadata = () => (element.currentTime = now);
  element.onerror = () => element.replaceWith(make("p", {}, "This browser cannot play the format."));
  element.ontimeupdate = element.onseeking = () => element.isConnected && onTime((now = element.currentTime));
  stage.className = "stage recording";
  stage.replaceChildren(make("span", { className: "picture sound" }), element);
  return { time: () => now, jump: (time) => onTime((element.currentTime = now = time)) };
}

function showFrames(stage, video, id, seconds, start, onTime) {
  const picture = make("img", { alt: `A frame of ${id}` });
  const slider = make("input", { type: "range", max: seconds, step: "any", ariaLabel: "Time" });
  const [toggle, time] = [make("button", {}, "Play"), make("span")];
  let timer = null;

  function show(at) {
    slider.value = at;
    slider.ariaValueText = time.textContent = `${clock(at)} of ${clock(seconds)}`;
    picture.src = stillAddress(video, at, false);
    onTime(at);
  }
  function run(playing) {
    clearInterval(timer);
    timer = playing ? setInterval(advance, 1000 * STEP) : null;
    toggle.textContent = playing ? "Pause" : "Play";
  }
  function advance() {
    const next = slider.valueAsNumber + STEP;
    if (!picture.isConnected || next >= seconds) run(false);
    else if (picture.complete) show(next);
  }
  toggle.onclick = () => {
    if (slider.valueAsNumber + STEP >= seconds) show(0);
    run(timer === null);
  };
  slider.oninput = () => show(slider.valueAsNumber);
  const note = make("p", {}, "This browser cannot play the format, so these are its frames.");
  stage.replaceChildren(picture, make("div", { className: "controls" }, toggle, slider, time), note);
  show(start);
  return { jump: show, run, playing: () => timer !== null };
}
