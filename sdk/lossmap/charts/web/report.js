// The exported page: draws what plots/page.py embedded in it.

import { byId, element } from "./dom.js";
import { FitPanel, StepsPanel } from "./panels.js";
import { Viewer } from "./viewer.js";

const { views, steps, fit } = JSON.parse(byId("content").textContent);

if (fit) new FitPanel(byId("fit")).show(fit, [fit.best]);
new StepsPanel(byId("steps")).show(steps);
if (views.length) {
  byId("landscape").hidden = false;
  const viewer = new Viewer(byId("landscape"));
  if (views.length > 1) {
    const options = views.map(({ label }) => new Option(label));
    const onchange = ({ target }) => viewer.show(views[target.selectedIndex]);
    viewer.tools.prepend(element("select", { ariaLabel: "Surface", onchange }, ...options));
  }
  viewer.show(views[0]);
}
