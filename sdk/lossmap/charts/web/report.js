// The exported page: draws what plots/page.py embedded in it.

import { element } from "./dom.js";
import { FitPanel, StepsPanel } from "./panels.js";
import { Viewer } from "./viewer.js";

const { views, steps, fit } = JSON.parse(document.getElementById("content").textContent);
const card = (id) => document.getElementById(id);

if (fit) new FitPanel(card("fit")).show(fit, [...fit.stages, fit.best]);
new StepsPanel(card("steps")).show(steps);
if (views.length) {
  card("landscape").hidden = false;
  const viewer = new Viewer(card("landscape"));
  if (views.length > 1) {
    const options = views.map(({ label }) => element("option", {}, label));
    const onchange = ({ target }) => viewer.show({ land: views[target.selectedIndex] });
    viewer.tools.prepend(element("select", { "aria-label": "Surface", onchange }, ...options));
  }
  viewer.show({ land: views[0] });
}
