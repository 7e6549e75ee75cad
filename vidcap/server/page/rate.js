// Rate one caption after another, without knowing which model wrote it.

import { ask, attempt, byId, count, post } from "./parts.js";
import { play } from "./player.js";

export async function showBallot(parameters, signal) {
  byId("ballot").hidden = true;
  await offer(signal);
}

async function offer(signal) {
  const ballot = await ask("ratings/next", { signal });
  const form = byId("vote");
  form.reset();
  byId("ballot").hidden = false;
  byId("candidate").textContent = ballot.caption;
  byId("tally").textContent = `${count(ballot.rated, "rating")} so far`;
  play(byId("rate-player"), ballot, 0);
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt("Saving…", async () => {
      await post("ratings", { ticket: ballot.ticket, score: Number(form.elements.score.value) });
      await offer(signal);
      form.elements.score[0].focus();
      return "Saved. Here is the next.";
    });
  };
}
