// Add dropped or chosen files to the library, one after another.

import { dropped, fold, showWork } from "./jobs.js";
import { byId, NO_ANSWER, refusal, tell } from "./parts.js";
import { refresh } from "./state.js";

let queue = Promise.resolve();

function add(file) {
  const request = new XMLHttpRequest(); // fetch does not say how much it has sent
  const note = { name: file.name, text: "Waiting to be sent" };
  function update(changes) {
    Object.assign(note, changes);
    showWork();
  }
  function stop() {
    request.abort();
    dropped.delete(note);
    showWork();
  }
  async function upload() {
    if (!dropped.has(note)) return;
    const { id, video, known } = await send(request, file, (share) => update({ text: "Sending", share }));
    const isRenamed = id !== file.name.replace(/\.[^.]*$/, "");
    const text = known ? `Already in the library${isRenamed ? `, as “${id}”` : ""}` : "Added";
    await refresh();
    update({ name: known ? file.name : id, video, known, text, stop: null, share: null });
    tell(known ? `${file.name} is in the library already.` : `Added ${id}.`);
  }
  dropped.add(note);
  update({ stop });
  fold(false);
  queue = queue.then(upload).catch((error) => {
    update({ text: error.message.replace(`${file.name}: `, ""), failed: true, stop: null });
    if (dropped.has(note)) fold(false);
  });
}

async function send(request, file, onProgress) {
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => {
      throw new Error("It cannot be read. If it is a folder, drop the videos that are in it.");
    });
  const body = new FormData();
  body.append("file", file);
  request.open("POST", "api/videos");
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(body);
  });
  if (!request.status)
    throw new Error(file.size > 64e6 ? `${NO_ANSWER} Is this over its \`--max-upload\`?` : NO_ANSWER);
  if (request.status >= 400) throw refusal(request.status, request.response);
  return request.response;
}

byId("file").onchange = ({ target }) => {
  [...target.files].forEach(add);
  target.value = "";
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").classList.toggle("armed", kind === "dragover");
    if (kind === "drop") [...event.dataTransfer.files].forEach(add);
  });
}
addEventListener("beforeunload", (event) => [...dropped].some((file) => file.stop) && event.preventDefault());
