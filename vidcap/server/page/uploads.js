// Add dropped or chosen files to the library, one after another.

import { catchUp, follow, Row } from "./jobs.js";
import { byId, NO_ANSWER, refusal } from "./parts.js";

let queue = Promise.resolve();
let unsent = 0;

function add(file) {
  const request = new XMLHttpRequest(); // fetch does not say how much it has sent
  const row = new Row(file.name, () => {
    request.abort();
    row.remove();
  });
  row.advance("Waiting to be sent", null);
  byId("work").open = true;
  unsent += 1;
  queue = queue
    .then(async () => {
      if (!row.element.isConnected) return;
      follow(await send(request, file, row), row);
      await catchUp(); // it is being indexed too
    })
    .catch((error) => row.end(error.message.replace(`${file.name}: `, ""), { failed: true }))
    .finally(() => (unsent -= 1));
}

async function send(request, file, row) {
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
  request.upload.onprogress = ({ loaded, total }) => row.advance("Sending", loaded / total);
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
addEventListener("beforeunload", (event) => unsent && event.preventDefault());
