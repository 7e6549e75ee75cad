// Rate one caption after another, without knowing which model wrote it.

import { action, ask, byId, count, post } from "./parts.js";
import { play } from "./player.js";

export async function showBallot(parameters, signal) {
  const form = byId("vote");
  let ballot;
  let rated = null; // the ticket that was last saved, in case the next caption could not be fetched

  async function offer() {
    ballot = await ask("ratings/next", { signal });
    form.reset();
    byId("ballot").hidden = false;
    byId("candidate").textContent = ballot.caption;
    byId("tally").textContent = `${count(ballot.rated, "rating")} so far`;
    play(byId("rate-player"), ballot, 0);
  }
  form.onsubmit = action("Saving…", async () => {
    let outcome = "Saved.";
    try {
      if (rated !== ballot.ticket)
        await post("ratings", { ticket: ballot.ticket, score: Number(form.elements.score.value) });
      rated = ballot.ticket;
    } catch (error) {
      if (error.status !== 404) throw error;
      outcome = "That was not saved, as its model or its video is gone.";
    }
    await offer();
    form.elements.score[0].focus();
    return `${outcome} Here is the next.`;
  });
  byId("ballot").hidden = true;
  await offer();
}
