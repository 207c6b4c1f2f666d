// Keeping the charts in step with the controls: one task at a time, whose failure is put into words.

import { ShownError } from "./api.js";
import { fetchCharts } from "./drawing.js";
import { enableExports } from "./exports.js";
import { clearMessages, showError, showNotes } from "./messages.js";
import { showSuggestions } from "./names.js";
import { adoptReply, forgetStart } from "./parameters.js";
import { readRequest } from "./request.js";
import { runLead, say, setStale, showRun } from "./status.js";

export class Result {
  /** The `{source, request, reply}` on the screen. A finished source has no request. */
  shown = null;
  #board;
  #latest = null; // Resolves to whether the last task succeeded.

  constructor(board) {
    this.#board = board;
  }

  /** What is shown once all work is done, or null if that failed. */
  async settled() {
    for (;;) {
      const awaited = this.#latest;
      const succeeded = await awaited;
      if (awaited === this.#latest) return succeeded ? this.shown : null;
    }
  }

  /** Run `task(signal)` in place of any other, after any `pause`. */
  attempt(doing, task, pause) {
    this.#latest = runLead(doing, task, pause).then(
      () => true,
      (error) => this.#fail(error, () => this.attempt(doing, task)),
    );
    return this.#latest;
  }

  #fail(error, retry) {
    if (error === "replaced") return false;
    this.#board.zoom.abandon();
    setStale(true);
    enableExports(null);
    clearMessages();
    say(error === "cancelled" ? "Cancelled" : "Not updated");
    if (error === "cancelled") return false;
    showError(error, error.isPassing ? [["Try again", retry]] : []);
    if (!(error instanceof ShownError)) reportError(error);
    return false;
  }

  /** Fill the charts from a source and the controls. It is a task, or the end of one. */
  async refresh(source, signal) {
    const frozen = source.kind === "finished";
    const found = frozen
      ? { reply: await source.fetch("chart", signal) }
      : await this.#compute(source, signal);
    signal.throwIfAborted(); // This is what keeps a late reply from overwriting a newer one.
    const { reply } = (this.shown = { source, ...found });
    clearMessages();
    showNotes(reply.landscape.notes);
    if (!frozen) adoptReply(reply);
    if (source.kind === "data") showSuggestions();
    setStale(false);
    enableExports(this.shown);
    showRun(reply.landscape);
    await this.#board.show(reply, { frozen });
  }

  async #compute(source, signal) {
    const shown = this.shown?.source === source ? this.shown : null;
    try {
      return await fetchCharts(await readRequest(source, signal), shown, signal);
    } catch (error) {
      // An edit may have left the start where the loss is not finite. The server then picks another.
      if (signal.aborted || !/^descent\[\d+\]\.start/.test(error.message) || !forgetStart()) throw error;
      return this.#compute(source, signal);
    }
  }
}
