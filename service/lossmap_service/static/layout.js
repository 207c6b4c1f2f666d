// Which parts of the page show, and where.

import { byId } from "./charts/dom.js";
import { makeToolbar } from "./toolbar.js";

/** Show the parts for this kind of source; for "none", only those that open another. */
export function showPartsFor(kind) {
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.includes(kind);
  document.body.dataset.kind = kind;
  byId("board").hidden = kind === "none";
}

/** On a phone the sliders and the descent come to the picture. They move, so that Tab follows the eye. */
function gatherOnPhones() {
  const phone = matchMedia("(max-width: 820px)");
  byId("landscape").querySelector(".legend").before(byId("sliders"));
  const parts = ["rate-field", "strength-field", "descent"].map(byId);
  const homes = parts.map((part) => part.parentNode.insertBefore(new Text(), part));
  phone.onchange = () => {
    if (!phone.matches) return homes.forEach((home, k) => home.after(parts[k]));
    byId("sliders").append(byId("rate-field"), byId("strength-field"));
    return byId("fit").after(byId("descent"));
  };
  phone.onchange();
}

/** Once the cards are built. */
export function arrangePage() {
  gatherOnPhones();
  byId("skip").onclick = () => byId("file").focus();
  for (const bar of document.querySelectorAll("[role=toolbar]")) makeToolbar(bar);
}
