// Which parts of the page show, and where.

import { byId } from "./charts/dom.js";
import { makeToolbar } from "./toolbar.js";

/** Show the parts for this kind of source; for "none", only those that open another. */
export function showPartsFor(kind) {
  for (const part of document.querySelectorAll("[data-for]")) part.hidden = !part.dataset.for.includes(kind);
  byId("board").hidden = kind === "none";
}

export function arrangePage() {
  // On a phone the descent's controls follow the picture. They move, so that the Tab order is the eye's.
  const phone = matchMedia("(max-width: 820px)");
  phone.onchange = () =>
    phone.matches ? byId("landscape").after(byId("descent")) : byId("more").before(byId("descent"));
  phone.onchange();
  byId("skip").onclick = () => byId("file").focus();
  for (const bar of document.querySelectorAll("[role=toolbar]")) makeToolbar(bar);
}
