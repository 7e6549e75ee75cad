// Plays a library video, or steps through its frames if the browser cannot.

import { clock, make, stillAddress } from "./parts.js";

const STEP = 1 / 3;

/**
 * Fills `stage`, and returns `jump`, which goes to a time, and `time`. `onTime` hears of every change of time.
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
  });
  let jump = (time) => (element.currentTime = fromOriginal(time));
  let now = start;
  const report = (time) => onTime((now = time));
  const useFrames = () => {
    if (element.isConnected) jump = showFrames(stage, video, id, seconds, now, report);
  };
  element.onerror = useFrames;
  // A browser that can decode only the sound reports no error.
  element.onloadedmetadata = () => (element.videoWidth ? jump(now) : useFrames());
  element.ontimeupdate = () => element.isConnected && report(toOriginal(element.currentTime));
  stage.className = "stage";
  stage.replaceChildren(element);
  return {
    time: () => now,
    jump(time) {
      jump(time);
      report(time);
    },
  };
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
  return show;
}
