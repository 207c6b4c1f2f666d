// The two cards beside the landscape: the model over the data, and the loss by step.

import { element, fillLegend, styled } from "./dom.js";
import { INK, MUTED, draw, edge, lifter, line, paddedAxis } from "./theme.js";
import { literal } from "./words.js";

const CLASS_COLOURS = ["#4e79a7", "#f28e2b"];

function extent(values) {
  const finite = values.filter(Number.isFinite);
  return { low: finite.reduce((a, b) => Math.min(a, b)), high: finite.reduce((a, b) => Math.max(a, b)) };
}

class Panel {
  #drawn;

  constructor(card, title) {
    this.card = card;
    this.title = element("h2", {}, title);
    this.caption = styled("p", "caption");
    this.chart = element("div", { className: "chart", role: "img", ariaLabel: title });
    this.legend = styled("ul", "legend");
    card.append(element("header", {}, this.title, this.caption), this.chart, this.legend);
  }

  /** A zoom seldom changes these charts visibly, and drawing them again would take a third of its time. */
  draw(data, xaxis, yaxis) {
    const figure = { data, layout: { xaxis, yaxis } };
    const visible = (_, value) => (typeof value === "number" ? value.toPrecision(7) : value);
    const sketch = JSON.stringify(figure, visible);
    if (sketch === this.#drawn) return undefined;
    this.#drawn = sketch;
    return draw(this.chart, figure);
  }
}

export class FitPanel extends Panel {
  constructor(card) {
    super(card, "Data and fit");
  }

  /**
   * `frame` holds the rows (`x`, `y`), their `labels`, and a `mode` that says what a series' `values` are:
   * "curve", predictions along `across`; "boundary", probabilities over `across` × `up`, with each row's
   * class in `z`; "agreement", a prediction for each row, to set against its observed value `x`.
   * With no mode, there is only a caption that says why nothing is drawn.
   */
  show(frame, series) {
    const { mode, x, y, across, up, labels, classes } = frame;
    this.card.hidden = false;
    this.caption.textContent = frame.caption;
    this.chart.hidden = this.legend.hidden = !mode;
    if (!mode) return undefined;
    const marker = x.length <= 200 ? { size: 6, opacity: 0.8 } : { size: 3.5, opacity: 0.45 };
    const color = mode === "boundary" ? frame.z.map((k) => CLASS_COLOURS[Math.round(k)]) : MUTED;
    const ends = Object.values(extent(x));
    const ground =
      mode === "agreement"
        ? line({ x: ends, y: ends }, INK, 1, "dot")
        : { x, y, mode: "markers", marker: { ...marker, color } };
    const figure = ({ values, colour = INK, width = 2 }) => {
      if (mode === "curve") return line({ x: across, y: values }, colour, width);
      if (mode === "agreement") return { x, y: values, mode: "markers", marker: { ...marker, color: colour } };
      const z = up.map((_, j) => values.slice(j * across.length, (j + 1) * across.length));
      return edge({ x: across, y: up, z }, 0.5, colour, width);
    };
    // The data sets the limits. A poor candidate leaves the picture.
    const xaxis = paddedAxis(labels[0], extent(x));
    const yaxis = paddedAxis(labels[1], extent(y), mode === "boundary" ? 0.04 : 0.12);
    if (classes) {
      yaxis.tickvals = [...classes.keys()];
      yaxis.ticktext = classes.map((name) => literal(name, 12));
    }
    const keys = (frame.keys ?? []).map((label, k) => ({ label, colour: CLASS_COLOURS[k], shape: "dot" }));
    const shape = mode === "agreement" ? "dot" : "line";
    fillLegend(this.legend, [...keys, ...series.map((one) => ({ colour: INK, ...one, shape }))]);
    return this.draw([ground, ...series.map(figure)], xaxis, yaxis);
  }
}

export class StepsPanel extends Panel {
  constructor(card) {
    super(card, "Loss by step");
  }

  /** The range is found here, since the explorer joins one reply's paths to another's best point. */
  show({ tracks, best: { loss: best, polished }, loss_name: lossName }) {
    this.card.hidden = !tracks.length;
    if (this.card.hidden) return undefined;
    const losses = (run) => [...run.loss, ...(run.test_loss ?? [])];
    const diverged = (run) => run.status === "diverged";
    // A diverged run leaves through the top, and does not set the scale.
    const sound = extent([best, ...tracks.flatMap((run) => (diverged(run) ? run.loss[0] : losses(run)))]);
    let { low, high } = extent([best, ...tracks.flatMap(losses)]);
    high = Math.min(high, sound.high * (tracks.every(diverged) ? 100 : 1));
    const log = low >= 0 && high > 20 * low;
    if (log) low = Math.max(low, high * 1e-16);
    const lift = lifter({ low, high });
    const last = Math.max(1, ...tracks.map((run) => run.step.at(-1)));
    const data = [line({ x: [0, last], y: [best, best].map(lift) }, MUTED, 1, "dot")];
    for (const { step: x, loss, test_loss: test, colour } of tracks) {
      data.push(line({ x, y: loss.map(lift) }, colour, 2));
      if (test) data.push(line({ x, y: test.map(lift) }, colour, 2, "dash"));
    }
    this.title.textContent = `Loss by ${tracks[0].unit}`;
    const tested = tracks.some((run) => run.test_loss) ? "Dashed: test. " : "";
    this.caption.textContent = `${tested}Dotted: the ${polished ? "optimum" : "lowest cell"}`;
    const xaxis = paddedAxis(tracks[0].unit, { low: 0, high: last }, 0);
    return this.draw(data, xaxis, paddedAxis(lossName, { low, high, log }));
  }
}
