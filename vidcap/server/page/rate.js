// Rate one caption after another, without knowing which model wrote it.

import { action, ask, byId, count, post } from "./parts.js";
import { play } from "./player.js";

const given = []; // the ticket and the score of each rating in this tab, for undoing

export async function showBallot(parameters, signal) {
  const form = byId("vote");
  let ballot;

  function offer(next) {
    ballot = next;
    form.reset();
    byId("tally").textContent = `${ballot.rated.toLocaleString("en")} of ${count(ballot.total, "caption")} rated`;
    byId("unrate").hidden = !given.length;
    byId("ballot").hidden = !ballot.ticket;
    byId("all-rated").hidden = Boolean(ballot.ticket);
    byId("candidate").textContent = ballot.caption;
    if (ballot.ticket) play(byId("rate-player"), ballot, 0);
    else byId("rate-player").replaceChildren();
  }
  async function goOn(outcome) {
    offer(await ask("ratings/next", { signal }));
    (ballot.ticket ? form.elements.score[0] : byId("all-rated")).focus();
    return `${outcome} ${ballot.ticket ? "Here is the next." : "That was the last."}`;
  }
  form.onsubmit = action("Saving…", async () => {
    const vote = { ticket: ballot.ticket, score: Number(form.elements.score.value) };
    try {
      // It is saved already if only the next caption could not be fetched.
      if (given.at(-1)?.ticket !== vote.ticket) await post("ratings", vote).then(() => given.push(vote));
    } catch (error) {
      if (error.status !== 404) throw error;
      return goOn("That was not saved, as it is rated already, or its model or its video is gone.");
    }
    return goOn("Saved.");
  });
  byId("skip").onclick = action("", async () => {
    if (ballot.total - ballot.rated === 1) return "This is the only one left.";
    await post(`ratings/${ballot.ticket}/skip`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    return goOn("Skipped.");
  });
  byId("unrate").onclick = action("Undoing…", async () => {
    const { ticket, score } = given.pop();
    byId("unrate").hidden = !given.length;
    offer(await ask(`ratings/${ticket}`, { method: "DELETE" }));
    form.elements.score[score - 1].focus();
    return `Took back your ${score}. Here is that caption again.`;
  });
  byId("ballot").hidden = byId("all-rated").hidden = byId("unrate").hidden = true;
  offer(await ask("ratings/next", { signal }));
}
