// The buttons that download the result and copy the request.

import { button, byId, element } from "./charts/dom.js";
import { csvText } from "./csv.js";
import { storedKey } from "./key.js";
import { curlText, pythonText } from "./snippets.js";
import { say } from "./status.js";

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text);
    say(`Copied the request as ${what}`);
  } catch {
    // There is no clipboard on a page that came over plain HTTP from another machine.
    const area = byId("text");
    area.value = text;
    byId("text-dialog").showModal();
    area.select();
  }
}

/** `shown()` gives the `{land, request, source}` on the screen, and `fetchAs(format)` it as a file, or null. */
export function addExports(shown, fetchAs) {
  const download = (format) => async () => {
    const blob =
      format === "csv" ? new Blob([csvText(shown().land)], { type: "text/csv" }) : await fetchAs(format);
    if (blob) save(blob, `landscape.${format}`);
  };
  const url = new URL("v1/landscapes", location.href).href;
  const downloads = ["npz", "CSV", "PNG", "HTML"].map((name) => button(name, download(name.toLowerCase())));
  const copies = [
    button("curl", () => copy(curlText(shown().request, url, storedKey() !== null), "curl")),
    button("Python", () => copy(pythonText(shown().request, shown().source), "Python")),
  ];
  byId("downloads").append(...downloads);
  byId("copies").append(...copies);
  enableExports(false);
}

export function enableExports(enabled) {
  for (const each of document.querySelectorAll(".exports button")) each.disabled = !enabled;
}
