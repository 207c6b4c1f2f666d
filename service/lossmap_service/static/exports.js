// The buttons that download the result and copy the request.

import { currentLink } from "./address.js";
import { button, byId, element } from "./charts/dom.js";
import { csvText } from "./csv.js";
import { storedKey } from "./key.js";
import { showError } from "./messages.js";
import { MOST_CELLS } from "./parameters.js";
import { curlText, pythonText } from "./snippets.js";
import { runAside, say } from "./status.js";
import { compute } from "./work.js";

const LOOPBACK = /^(localhost|127\.[\d.]+|\[::1\])$/;

const buttons = new Map();

async function makeFile({ source, request, reply }, format, signal) {
  const fetch = (as) => (request ? compute(request, as, signal) : source.fetch(as, signal));
  if (format !== "csv") return fetch(format);
  // The reply to a large chart holds only the cells that are drawn.
  const landscape = reply.landscape.loss ? reply.landscape : await fetch("json");
  return new Blob([csvText(landscape)], { type: "text/csv" });
}

async function download(result, name) {
  const format = name.toLowerCase();
  try {
    const blob = await runAside(`Making the ${name} file…`, (signal) => makeFile(result, format, signal));
    const href = URL.createObjectURL(blob);
    element("a", { href, download: `landscape.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    say(`Downloaded landscape.${format}`);
  } catch (error) {
    say(`No ${name} file was made`);
    if (error !== "cancelled") showError(error);
  }
}

async function copy(text, what) {
  try {
    await navigator.clipboard.writeText(text);
    say(`Copied ${what}`);
  } catch {
    // There is no clipboard on a page that came over plain HTTP from another machine.
    const area = byId("text");
    area.value = text;
    area.rows = text.includes("\n") ? 14 : 4;
    byId("text-dialog").showModal();
    area.select();
  }
}

/** `settled()` resolves to the `{source, request, reply}` of the controls as they are, or to null. */
export function addExports(settled) {
  function add(bar, name, action) {
    const onclick = async () => {
      const result = await settled();
      if (result && isOffered(name, result)) await action(result);
      else say("There is no result to export");
    };
    buttons.set(name, button(name, onclick));
    byId(bar).append(buttons.get(name));
  }
  const url = new URL("v1/landscapes", location.href).href;
  for (const name of ["npz", "CSV", "PNG", "HTML"])
    add("downloads", name, (result) => download(result, name));
  const reach = LOOPBACK.test(location.hostname) ? ", which works on this computer only" : "";
  add("copies", "link", () => copy(currentLink(), `the link${reach}`));
  add("copies", "curl", ({ request }) =>
    copy(curlText(request, url, storedKey() !== null), "the request as curl"),
  );
  add("copies", "Python", ({ request, source }) =>
    copy(pythonText(request, source), "the request as Python"),
  );
  enableExports(null);
}

function isOffered(name, { source, request, reply }) {
  if (name === "link") return !source.identity.saved;
  if (name === "CSV") return reply.chart.surfaces.length > 0 && reply.landscape.run.cells <= MOST_CELLS;
  return request !== undefined || !["curl", "Python"].includes(name);
}

/** For the result on the screen, or null while that is not the controls'. */
export function enableExports(result) {
  for (const [name, each] of buttons) each.disabled = !result || !isOffered(name, result);
}
