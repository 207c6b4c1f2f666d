// The work in hand: a source and its settings, which the address and the controls both hold.

import { pushAddress, readAddress, replaceAddress } from "./address.js";
import { gather } from "./fields.js";
import { showSource } from "./files.js";
import { showPartsFor } from "./layout.js";
import { showMenu } from "./menu.js";
import { doubtStart } from "./parameters.js";
import { recall, remember } from "./recent.js";
import { setControls } from "./request.js";
import { fileSource, findSource } from "./source.js";

const VIEW = "view-";
const columnNames = ({ columns = [] }) => JSON.stringify(columns.map(({ name }) => name));

export class Session {
  source = null;
  #board;
  #result;
  #isOwn = false; // Whether it is the user's work, and not an example as it comes.
  #uploading = null; // The signal of a file on its way, which an edit must not abort.

  constructor(board, result) {
    [this.#board, this.#result] = [board, result];
  }

  /** Whether the picture is of the source in hand, so that a click or a zoom on it means something. */
  get isShown() {
    return this.source !== null && this.#result.shown?.source === this.source;
  }

  /** Open other work, as a new entry of the history. */
  visit(settings) {
    pushAddress(settings);
    this.open(settings);
  }

  open(settings) {
    this.source = null;
    this.#board.zoom.expect();
    this.#result.attempt("Opening…", async (signal) => {
      const source = await findSource(settings, signal).catch((error) => {
        if (!signal.aborted) this.#show(null);
        throw error;
      });
      signal.throwIfAborted();
      await this.#begin(source, settings, null, signal);
    });
  }

  openFile(file, read) {
    this.#board.zoom.expect();
    this.#result.attempt("Reading the file…", async (signal) => {
      const source = await this.#upload(file, read, signal);
      signal.throwIfAborted();
      const settings = this.#settingsFor(source);
      pushAddress(new URLSearchParams(source.identity));
      await this.#begin(source, settings, file, signal);
    });
  }

  async #upload(file, read, signal) {
    this.#uploading = signal;
    try {
      return await fileSource(file, read, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (this.source) error.offers = [[`Go on with ${this.source.name}`, () => this.update()]];
      throw error;
    } finally {
      if (this.#uploading === signal) this.#uploading = null;
    }
  }

  /** A corrected file keeps the formula and the ranges, and one that was open before gets its own back. */
  #settingsFor(source) {
    const isCorrection = this.source?.identity.dataset && columnNames(source) === columnNames(this.source);
    const isLinked = readAddress().get("dataset") === source.identity.dataset;
    return isCorrection || isLinked ? readAddress() : (recall(source.key) ?? new URLSearchParams());
  }

  #show(source, file) {
    this.source = source;
    showSource(source, file);
    showPartsFor(source?.kind ?? "none");
    showMenu(source?.identity.example ?? "");
    document.title = source ? `${source.name} – lossmap` : "lossmap";
  }

  /** Settings with no formula are only changes to the source's usual ones. */
  async #begin(source, given, file, signal) {
    const usual = given.has("formula") ? { target: source.usual?.target } : source.usual;
    const settings = new URLSearchParams({ ...usual, ...Object.fromEntries(given) });
    this.#show(source, file);
    if (source.kind !== "finished") setControls(source, settings);
    if (file && given.get("dataset") !== source.identity.dataset) doubtStart(); // It was found on other rows.
    const view = [...settings].filter(([key]) => key.startsWith(VIEW));
    this.#board.choices.view = Object.fromEntries(view.map(([key, text]) => [key.slice(VIEW.length), text]));
    this.#isOwn = given.has("formula") || !source.identity.example || [...given.keys()].length > 1;
    await this.#refresh(signal);
  }

  async #refresh(signal) {
    this.#save();
    try {
      await this.#result.refresh(this.source, signal);
    } finally {
      if (!signal.aborted) this.#save(); // A formula's parameters and a descent's start come from the server.
    }
  }

  #save() {
    if (!this.source || !this.#isOwn) return;
    const view = Object.entries(this.#board.choices.view).map(([key, text]) => [VIEW + key, text]);
    const controls = this.source.kind === "finished" ? [] : gather(document.body);
    const settings = new URLSearchParams([...Object.entries(this.source.identity), ...controls, ...view]);
    replaceAddress(settings);
    // Playing with an example must not take the place of a formula that was written over it.
    const { identity, usual, key, name } = this.source;
    const isRewritten = identity.example && settings.get("formula") !== usual.formula;
    const own = isRewritten ? `${key} rewritten` : key;
    remember(own, identity.example ? `${name}, ${isRewritten ? "your formula" : "changed"}` : name, settings);
    showMenu(own);
  }

  /** The user has changed a setting. */
  noteEdit() {
    this.#isOwn = true;
    this.#save();
  }

  /** Compute what the controls say. */
  async update(pause) {
    if (this.#uploading?.aborted === false) return;
    if (this.source) await this.#result.attempt("Computing…", (signal) => this.#refresh(signal), pause);
    else this.open(readAddress());
  }
}
