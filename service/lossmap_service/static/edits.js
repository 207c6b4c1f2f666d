// When an edit is computed: a choice at once, typing after a pause, and a slider as fast as replies come.

import { byId } from "./charts/dom.js";
import { isBusy, isPausing } from "./status.js";

const PAUSE = 450; // Milliseconds.
const FIELDS = ".controls :not(#file, #reading *)"; // Those two make another upload, not a request on the last.

/** `onEdit(field)` hears of every change, and `compute(pause)` resolves when it has been dealt with. */
export function watchEdits(onEdit, compute) {
  let isBehind = false; // Whether a slider has moved on since the last computation began.
  async function catchUp() {
    if (!isBehind) return;
    isBehind = false;
    await compute();
    if (!isBusy()) catchUp();
  }
  const listen = (type, handle) =>
    document.addEventListener(type, (event) => event.target.matches?.(FIELDS) && handle(event));
  listen("input", ({ target }) => {
    if (!["text", "range"].includes(target.type)) return;
    onEdit(target);
    if (target.type === "text") return compute(PAUSE);
    isBehind = true;
    if (!isBusy()) catchUp(); // Aborting at every step of a drag would let no reply through.
  });
  listen("change", ({ target, isTrusted }) => {
    if (target.type === "range") return catchUp();
    if (target.type === "text" && isTrusted) return isPausing() && compute(); // Enter, or leaving the field.
    onEdit(target);
    compute();
  });
  byId("controls").addEventListener("submit", (event) => event.preventDefault());
}
