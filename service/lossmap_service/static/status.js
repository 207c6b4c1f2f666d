// What the page is busy with. One task at a time fills the charts, and downloads run beside it.

import { byId } from "./charts/dom.js";
import { count, number } from "./charts/words.js";

const [status, work, progress, again, board] = ["status", "work", "progress", "again", "board"].map(byId);
const running = new Set();
let lead = null;

export const isBusy = () => lead !== null;
export const isPausing = () => isBusy() && !running.has(lead);

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function say(text) {
  status.textContent = status.title = text;
}

export function cancelAll() {
  for (const controller of running) controller.abort("cancelled");
}

/** Mark the charts as no longer those of the controls, and offer to compute again. */
export function setStale(stale) {
  board.classList.toggle("stale", stale);
  again.hidden = !stale;
}

/** Run `task(signal)`. It rejects with the signal's reason if it was aborted, however far it had got. */
export async function runAside(doing, task, controller = new AbortController()) {
  running.add(controller);
  // Quick work shows nothing, or every step of a slider would flash.
  const delay = setTimeout(() => {
    if (controller.signal.aborted) return;
    say(doing);
    progress.removeAttribute("value");
    work.hidden = false;
    if (controller !== lead) return;
    again.hidden = true;
    board.classList.add("waiting");
  }, 350);
  try {
    return await task(controller.signal);
  } finally {
    clearTimeout(delay);
    running.delete(controller);
    if (!running.size) work.hidden = true;
    controller.signal.throwIfAborted();
  }
}

/** The same for the task that fills the charts, which aborts the one before. It may begin with a `pause`. */
export async function runLead(doing, task, pause) {
  lead?.abort("replaced");
  const controller = (lead = new AbortController());
  board.ariaBusy = true;
  try {
    if (pause) await sleep(pause);
    controller.signal.throwIfAborted();
    return await runAside(doing, task, controller);
  } finally {
    if (lead === controller) {
      lead = null;
      board.ariaBusy = false;
      board.classList.remove("waiting");
    }
  }
}

export function showProgress({ status: state, progress: share, seconds_left: left }) {
  progress.value = share;
  work.hidden = false;
  const time = left < 90 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} min`;
  say(state === "queued" ? "Waiting for other jobs…" : `${Math.floor(100 * share)}%, about ${time} left`);
}

export function showRun({ run: { cells, rows, seconds, method, backend }, model }) {
  const time = seconds < 1 ? `${number(1000 * seconds, 2)} ms` : `${number(seconds, 2)} s`;
  const times = model.loss === "objective" ? "" : ` × ${count(rows, "row")}`;
  say(`${count(cells, "cell")}${times} in ${time} (${method}, ${backend})`);
}
