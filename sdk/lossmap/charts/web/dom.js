// Elements are built from nodes and never from markup, so no name can be read as HTML.

import { unbroken } from "./words.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** An element of a class in the style sheets. */
export const styled = (tag, className, ...children) => element(tag, { className }, ...children);

/** Controls that are announced together, under a label. */
export const group = (className, ariaLabel, ...children) =>
  element("div", { className, ariaLabel, role: "group" }, ...children);

export const button = (label, onclick, properties) =>
  element("button", { type: "button", onclick, ...properties }, label);

/** Fill a legend from those marks that have a label. Their shapes are classes in charts.css. */
export function fillLegend(list, marks) {
  list.replaceChildren();
  for (const { label, colour, shape = "line" } of marks.filter((mark) => mark.label)) {
    const key = styled("i", shape);
    key.style.color = colour;
    list.append(element("li", {}, key, unbroken(label)));
  }
}
