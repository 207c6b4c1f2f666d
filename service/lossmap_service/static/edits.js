// When an edit is computed: a choice at once, typing after a pause, and a slider as fast as replies come.

import { byId } from "./charts/dom.js";
import { isBusy } from "./status.js";

const PAUSE = 450; // Milliseconds.

export class Edits {
  #compute;
  #pause = null;
  #isWaiting = false; // Whether an edit has been made since the last computation began.
  #typed = null; // The field whose text has been computed, so that leaving it need not do so again.

  /** `onEdit(field)` hears of every change, and `compute()` resolves when it has been dealt with. */
  constructor(onEdit, compute) {
    this.#compute = compute;
    const listen = (type, handle) =>
      document.addEventListener(type, (event) => event.target.closest?.(".controls") && handle(event));
    listen("input", ({ target }) => {
      if (!["text", "range"].includes(target.type)) return;
      onEdit(target);
      this.drop();
      [this.#isWaiting, this.#typed] = [true, target];
      if (target.type === "text") this.#pause = setTimeout(() => this.now(), PAUSE);
      else if (!isBusy()) this.now(); // Aborting at every step of a drag would let no reply through.
    });
    listen("change", ({ target, isTrusted }) => {
      if (target === this.#typed && (isTrusted || target.type === "range")) return this.flush();
      onEdit(target);
      return this.now();
    });
    listen("keydown", ({ key, target }) => {
      const isUnderWay = isBusy() && !this.#isWaiting; // A pause has begun it, and it need not start again.
      if (key === "Enter" && target.type === "text" && !isUnderWay) this.now();
    });
    byId("controls").addEventListener("submit", (event) => event.preventDefault());
  }

  /** Forget an edit that is waiting. */
  drop() {
    clearTimeout(this.#pause);
    [this.#pause, this.#isWaiting] = [null, false];
  }

  flush() {
    if (this.#isWaiting) this.now();
  }

  async now() {
    this.drop();
    await this.#compute();
    if (!this.#pause && !isBusy()) this.flush();
  }
}
