// The menu of examples, which also leads back to the user's own work.

import { byId, element } from "./charts/dom.js";
import { EXAMPLES } from "./examples.js";
import { recall, recentWork } from "./recent.js";

const MOST_RECENT = 8;
const menu = byId("example");
const own = element("optgroup", { label: "Your work" });
menu.append(...EXAMPLES.map(({ id, name }) => new Option(name, id)));

/** `choice` is the id of an example as it comes, or the key of some recent work. */
export function showMenu(choice) {
  const recent = recentWork().slice(0, MOST_RECENT);
  const listed = String([...own.children].map(({ value }) => value));
  if (listed !== String(recent.map(({ key }) => key)))
    own.replaceChildren(...recent.map(({ key, label }) => new Option(label, key)));
  if (!recent.length) own.remove();
  else if (!own.isConnected) menu.append(own);
  menu.value = choice;
}

export function watchMenu(onSettings) {
  menu.onchange = () => onSettings(recall(menu.value) ?? new URLSearchParams({ example: menu.value }));
}
