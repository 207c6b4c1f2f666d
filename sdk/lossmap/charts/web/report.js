// The exported page: draws what plots/page.py embedded in it.

import { Board } from "./board.js";
import { byId } from "./dom.js";

new Board({ residuals: true }).show({ chart: JSON.parse(byId("content").textContent) });
