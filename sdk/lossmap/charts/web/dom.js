// Elements are built from nodes and never from markup, so no name can be read as HTML.

/** A key with a hyphen, or `role`, is an attribute; any other is a property. */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") node.setAttribute(key, value);
    else node[key] = value;
  }
  node.append(...children);
  return node;
}

export function button(label, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, label);
}

/** Fill a legend from `{label, colour, shape}` entries; the shapes are classes in charts.css. */
export function fillLegend(list, entries) {
  list.replaceChildren(
    ...entries.map(({ label, colour, shape = "line" }) => {
      const key = element("i", { className: shape });
      if (colour) key.style.color = colour;
      return element("li", {}, key, label);
    }),
  );
}
