// The file that is chosen or dropped, and the options for reading it.

import { byId } from "./charts/dom.js";

const [chooser, reading] = ["file", "reading"].map(byId);
const options = [...reading.querySelectorAll("input")];
let inHand = null; // The file that other options would read again.

/** The request's `read` as the fields have it, or undefined if they are all blank. */
function readOptions() {
  const filled = options.filter(({ value }) => value);
  const read = Object.fromEntries(filled.map(({ name, value }) => [name, value.trim() || value]));
  if (/^\d+$/.test(read.header)) read.header = Number(read.header);
  else if (/^(none|null)$/i.test(read.header)) read.header = null;
  return filled.length ? read : undefined;
}

/** Say what is open, if anything is. `file` is the one that it has just been read from. */
export function showSource(source, file = null) {
  const { name = "Nothing is open", size = "", fields, read } = source ?? {};
  byId("source-name").textContent = byId("source-name").title = name;
  byId("source-size").textContent = size;
  inHand = file;
  if (fields?.dataset && !file)
    for (const option of options)
      option.value = read?.[option.name] === null ? "none" : (read?.[option.name] ?? "");
  reading.hidden = !fields?.dataset;
  reading.open ||= read !== undefined; // They hold for the next file too, so they are kept in sight.
}

/** Call `onFile(file, read)` with a file that is chosen, dropped anywhere, or to be read another way. */
export function watchForFiles(onFile) {
  function take(file) {
    inHand = file;
    reading.hidden = false;
    onFile(file, readOptions());
  }
  // After a reload the server has only the table, so the file must be chosen again.
  reading.onchange = () => (inHand ? take(inHand) : chooser.click());
  chooser.onchange = () => {
    if (chooser.files.length) take(chooser.files[0]);
    chooser.value = ""; // So that the same file, once corrected, can be chosen again.
  };

  const dragging = (on) => document.body.classList.toggle("dragging", on);
  const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    dragging(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget ?? dragging(false));
  addEventListener("drop", (event) => {
    if (!carriesFiles(event)) return;
    event.preventDefault();
    dragging(false);
    if (event.dataTransfer.files.length) take(event.dataTransfer.files[0]);
  });
}
