// The server's key: asked for when a request is refused, and kept for this tab only.

import { byId } from "./charts/dom.js";

const [dialog, field] = ["key-dialog", "key"].map(byId);
let asking = null;

export const storedKey = () => sessionStorage.getItem("lossmap-key");

/** Resolves to whether a key was given. Requests that are refused together share one prompt. */
export function askForKey() {
  asking ??= new Promise((resolve) => {
    byId("key-refused").hidden = storedKey() === null;
    field.value = dialog.returnValue = "";
    dialog.onclose = () => {
      const given = dialog.returnValue === "given";
      if (given) sessionStorage.setItem("lossmap-key", field.value.trim());
      asking = null;
      resolve(given);
    };
    dialog.showModal();
  });
  return asking;
}
