// The dialog that lists the server's uploads and jobs, to open or delete.

import { call, get } from "./api.js";
import { button, byId, element, styled } from "./charts/dom.js";
import { count } from "./charts/words.js";
import { forget, recall } from "./recent.js";
import { reworded } from "./wording.js";
import { isOwnJob } from "./work.js";

const PAGE = 20;
const [dialog, complaint, uploads, jobs] = ["library", "library-error", "uploads", "jobs"].map(byId);
let listeners;

const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

const uploadWords = ({ name, rows, columns, created }) => ({
  title: name,
  details: [count(rows, "row"), count(columns.length, "column"), when(created)],
});

async function jobWords({ id, status, estimate, created }) {
  // It may have been deleted since it was listed.
  const { model = "linear", objective } = await get(`jobs/${id}/request`).catch(() => ({ objective: id }));
  return {
    title:
      objective ?? { network: "A network", torch: "A PyTorch module" }[model.kind] ?? model.kind ?? model,
    details: [status, count(estimate.cells, "cell"), when(created)],
  };
}

/** Run an action of the dialog, which covers the page's own places for errors. */
const reporting = (action) => async () => {
  complaint.hidden = true;
  try {
    await action();
  } catch (error) {
    complaint.textContent = reworded(error).text;
    complaint.hidden = false;
  }
};

function entry(field, id, { title, details }) {
  const key = `${field} ${id}`;
  const open = button(title, () => {
    dialog.close();
    listeners.onOpen(recall(key) ?? new URLSearchParams({ [field]: id }));
  });
  const remove = button("Delete", null, { ariaLabel: `Delete ${title}` });
  remove.onclick = reporting(async () => {
    if (!confirm(`Delete “${title}” from the server? Links to it will stop working.`)) return;
    await call("DELETE", `${field}s/${id}`);
    forget(key);
    item.remove();
    listeners.onDelete(key);
  });
  Object.assign(open, { className: "link one-line", title: `Open ${title}` });
  const item = element("li", {}, open, styled("span", "caption", details.join(", ")), remove);
  return item;
}

/** Show the newest of the server's list. `field` is what an address calls one of its items. */
async function fillList(list, field, words, most = PAGE) {
  const found = await get(`${field}s?limit=${most + 1}`);
  const listed = found.slice(0, most).filter(({ id }) => !isOwnJob(id));
  const items = await Promise.all(listed.map(async (each) => entry(field, each.id, await words(each))));
  const more = reporting(() => fillList(list, field, words, 4 * most));
  if (found.length > most)
    items.push(element("li", {}, button("Show older ones", more, { className: "link" })));
  list.replaceChildren(...items);
}

/** `onOpen(settings)` hears of a choice, and `onDelete(key)` of a source that is gone. */
export function addLibrary(given) {
  listeners = given;
  byId("browse").onclick = reporting(async () => {
    // Until both lists have come, an entry could be stale, or move as it is clicked.
    uploads.hidden = jobs.hidden = true;
    dialog.showModal();
    await Promise.all([fillList(uploads, "dataset", uploadWords), fillList(jobs, "job", jobWords)]);
    uploads.hidden = jobs.hidden = false;
  });
}
