// Saved landscapes. The server stores none, so this browser keeps the last few, for a reload and for Back.

import { ShownError } from "./api.js";

const MOST = 4;

/** Data may come as npz too, but only a landscape's begins with this entry. */
export async function isSavedLandscape(file) {
  const head = await file.slice(0, 64).text();
  return head.startsWith("PK") && head.includes("argmin_index.npy");
}

const outcome = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function shelf() {
  const opening = indexedDB.open("lossmap");
  opening.onupgradeneeded = () => opening.result.createObjectStore("saved");
  return (await outcome(opening)).transaction("saved", "readwrite").objectStore("saved");
}

/** Resolves to the id for `keptFile`. Ids sort by age. */
export async function keepFile(file) {
  const [id, files] = [Date.now().toString(36), await shelf()];
  await outcome(files.put(file, id));
  for (const old of (await outcome(files.getAllKeys())).slice(0, -MOST)) files.delete(old);
  return id;
}

export async function keptFile(id) {
  const file = await outcome((await shelf()).get(id));
  if (!file)
    throw new ShownError("The saved landscape of this link is not in this browser. Choose its npz file.");
  return file;
}
