// What the page is busy with. One task runs at a time, and a new one aborts the one before.

import { byId } from "./charts/dom.js";
import { count, number } from "./charts/words.js";

const [status, work, progress, again, board] = ["status", "work", "progress", "again", "board"].map(byId);
let current = null;

export const isBusy = () => current !== null;

export function say(text) {
  status.textContent = status.title = text;
}

export const cancel = (reason) => current?.abort(reason);

/** Mark the charts as no longer those of the controls, and offer to compute again. */
export function setStale(stale) {
  board.classList.toggle("stale", stale);
  again.hidden = !stale;
}

/** Run `task(signal)`. It rejects with the signal's reason if it was aborted, however far it had got. */
export async function runTask(doing, task) {
  cancel("replaced");
  const controller = (current = new AbortController());
  board.ariaBusy = true;
  progress.removeAttribute("value");
  // Quick work shows nothing, or every step of a slider would flash.
  const delay = setTimeout(() => {
    if (current !== controller) return;
    say(doing);
    work.hidden = false;
    again.hidden = true;
  }, 350);
  try {
    return await task(controller.signal);
  } finally {
    clearTimeout(delay);
    if (current === controller) {
      current = null;
      work.hidden = true;
      board.ariaBusy = false;
    }
    controller.signal.throwIfAborted();
  }
}

export function showProgress({ status: state, progress: share, seconds_left: left }) {
  progress.value = share;
  work.hidden = false;
  const time = left < 90 ? `${Math.ceil(left)} s` : `${Math.round(left / 60)} min`;
  say(state === "queued" ? "Waiting for other jobs…" : `${Math.floor(100 * share)}%, about ${time} left`);
}

export function showRun({ cells, rows, seconds, method, backend }) {
  const time = seconds < 1 ? `${number(1000 * seconds, 2)} ms` : `${number(seconds, 2)} s`;
  say(`${count(cells, "cell")} × ${count(rows, "row")} in ${time} (${method}, ${backend})`);
}
