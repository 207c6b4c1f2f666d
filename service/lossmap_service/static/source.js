// What the page is open on: an example, an upload, a job or a saved landscape.
//
// A source has a `kind` (data, objective, network or finished), a `name` and `size` to show, the `key`
// that it is remembered by, the `identity` that finds it again, and the `usual` settings to begin with.
// One that is finished can `fetch(format, signal)` its landscape. The others have `rows`, `columns`, and the
// `fields` that put them in a request.

import { ShownError, get, post } from "./api.js";
import { count } from "./charts/words.js";
import { EXAMPLES } from "./examples.js";
import { firstGuess } from "./guess.js";
import { isSavedLandscape, keepFile, keptFile } from "./saved.js";
import { awaitJob } from "./work.js";

const tableSize = (rows, columns) => `${count(rows, "row")}, ${count(columns.length, "column")}`;

function exampleSource(id) {
  const example = EXAMPLES.find((each) => each.id === id);
  if (!example)
    throw new ShownError("The link names an example that this page lacks. Choose one from the menu.");
  const { name, data, network, settings } = example;
  const columns = Object.keys(data ?? {}).map((column) => ({ name: column, type: "number" }));
  const rows = data ? data[columns[0].name].length : 1;
  return {
    kind: network ? "network" : data ? "data" : "objective",
    name,
    size: data ? tableSize(rows, columns) : "No data",
    key: `example ${id}`,
    identity: { example: id },
    usual: { ...settings, ...(data && { target: columns.at(-1).name }) },
    rows,
    columns,
    fields: data ? { data } : {},
    network,
  };
}

/** `read` is the JSON of the options that the file was read with, if any. */
function uploadSource({ id, rows, columns }, name, read) {
  return {
    kind: "data",
    name,
    size: tableSize(rows, columns),
    key: `dataset ${id}`,
    identity: { dataset: id, file: name, ...(read && { read }) },
    usual: firstGuess(columns),
    rows,
    columns,
    fields: { dataset: id },
    read: read && JSON.parse(read),
  };
}

function finishedSource(field, id, name, size, fetch) {
  return { kind: "finished", name, size, key: `${field} ${id}`, identity: { [field]: id }, fetch };
}

function jobSource(id) {
  return finishedSource("job", id, `Job ${id.slice(0, 8)}`, "On the server", async (format, signal) => {
    await awaitJob(id, signal);
    return get(`jobs/${encodeURIComponent(id)}/result?format=${format}`, signal);
  });
}

function savedSource(id, file) {
  return finishedSource("saved", id, file.name, "Saved landscape", async (format, signal) => {
    return format === "npz" ? file : post(`conversions?format=${format}`, formWith(file), signal);
  });
}

function formWith(file, read) {
  const form = new FormData();
  if (read) form.append("read", read);
  form.append("file", file);
  return form;
}

/** The source that an address names; by default the first example. */
export async function findSource(settings, signal) {
  const { example = EXAMPLES[0].id, dataset, file, read, job, saved } = Object.fromEntries(settings);
  if (job) return jobSource(job);
  if (saved) return savedSource(saved, await keptFile(saved));
  if (!dataset) return exampleSource(example);
  const upload = await get(`datasets/${encodeURIComponent(dataset)}`, signal);
  return uploadSource(upload, file ?? upload.name, read);
}

/** A data file is uploaded, and read with the options in `read`. A saved landscape stays in this browser. */
export async function fileSource(file, read, signal) {
  if (await isSavedLandscape(file)) return savedSource(await keepFile(file), file);
  const options = read && JSON.stringify(read);
  return uploadSource(await post("datasets", formWith(file, options), signal), file.name, options);
}
