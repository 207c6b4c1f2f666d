// The data in hand: an example's rows, or an upload.

import { post } from "./api.js";
import { byId } from "./charts/dom.js";

const NUMERIC = ["number", "boolean", "mixed"];

// Each source has a `name`, `rows`, `columns`, and the `fields` that put it in a request.

export function exampleSource({ name, data }) {
  const columns = Object.keys(data).map((column) => ({ name: column }));
  return { name, columns, rows: Object.values(data)[0].length, fields: { data } };
}

const reading = byId("reading");

/** The request's `read` as the fields have it, or undefined if they are all blank. */
function readOptions() {
  const filled = [...reading.querySelectorAll("input")].filter(({ value }) => value);
  const read = Object.fromEntries(filled.map(({ name, value }) => [name, value.trim() || value]));
  if (/^\d+$/.test(read.header)) read.header = Number(read.header);
  else if (/^(none|null)$/i.test(read.header)) read.header = null;
  return filled.length ? read : undefined;
}

export async function uploadSource(file, signal) {
  const [form, read] = [new FormData(), readOptions()];
  if (read) form.append("read", JSON.stringify(read));
  form.append("file", file);
  const { id, rows, columns } = await post("datasets", form, signal);
  return { name: file.name, read, rows, columns, fields: { dataset: id } };
}

/** A column's name as a formula must write it. */
export const quoted = (name) => (/^[\p{L}_][\p{L}\d_]*$/u.test(name) ? name : `\`${name}\``);

/** A first request for a new file: a straight line from its first numeric column to `y`, or else its last. */
export function firstGuess({ columns }) {
  const numeric = columns.filter(({ type }) => NUMERIC.includes(type));
  const target =
    columns.find(({ name }) => name.toLowerCase() === "y") ?? (numeric.length > 1 ? numeric : columns).at(-1);
  const input = numeric.find((column) => column !== target);
  const taken = new Set(columns.map(({ name }) => name.toLowerCase()));
  const free = (name) => (taken.has(name) ? free(`${name}_`) : name);
  const line = input ? `${free("a")} + ${free("b")}*${quoted(input.name)}` : free("a");
  const binary = target.type === "text" || target.type === "boolean";
  return { target: target.name, model: binary ? `sigmoid(${line})` : line, loss: binary ? "log_loss" : "mse" };
}

/** Call `onFile` with a file that is chosen, or dropped anywhere on the page, or is to be read another way. */
export function watchForFiles(onFile) {
  const input = byId("file");
  const take = (file) => {
    reading.hidden = false;
    reading.onchange = () => onFile(file);
    onFile(file);
  };
  // These fields make another upload, and not a request on the last one.
  for (const type of ["input", "change", "keydown"]) {
    reading.addEventListener(type, (event) => event.stopPropagation());
  }
  input.onchange = () => {
    if (input.files.length) take(input.files[0]);
    input.value = ""; // So that the same file, once corrected, can be chosen again.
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
