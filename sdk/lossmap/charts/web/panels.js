// The two cards beside the landscape: the model over the data, and the loss by step.

import { element, fillLegend, styled } from "./dom.js";
import { bands, fitLegend, ground, model } from "./fit-traces.js";
import { MUTED, draw, extent, lifter, line, paddedAxis } from "./theme.js";
import { literal } from "./words.js";

/** With room for the curve, but not for a pole of it. */
function densityHeights(bars, curve) {
  const tallest = extent(bars).high;
  return [0, tallest, ...curve.map((height) => Math.min(height, 1.3 * tallest))];
}

/** The `sound` losses set it, and a diverged run leaves through the top or the bottom. */
function stepsScale(all, sound, allDiverged) {
  const room = allDiverged ? 99 * Math.max(-sound.low, sound.high) : 0;
  const [low, high] = [Math.max(all.low, sound.low - room), Math.min(all.high, sound.high + room)];
  if (high - low <= 19 * Math.abs(low)) return { low, high };
  if (low < 0) return { low, high, log: true, base: low - Math.max(-low / 10, high * 1e-16) };
  return { low: Math.max(low, high * 1e-16), high, log: true };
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
   * "curve", predictions along `across`, in one of the `pieces` for each group; "histogram", the same over
   * bins, whose edges are `x` and whose heights in each group are `y`; "boundary", probabilities over
   * `across` × `up`, with each row's class in `z`; "agreement", a prediction for each row, to set against
   * its observed value `x`. With no mode, there is only a caption that says why nothing is drawn.
   */
  show(frame, series) {
    const { mode, x, y, labels, classes, log, ticks } = frame;
    this.card.hidden = false;
    this.caption.textContent = frame.caption;
    this.chart.hidden = this.legend.hidden = !mode;
    if (!mode) return undefined;
    // The data sets the limits. A poor candidate leaves the picture.
    const heights = mode === "histogram" ? densityHeights(y.flat(), series[0].values) : y;
    const xaxis = paddedAxis(labels[0], { ...extent(x), log });
    if (ticks) Object.assign(xaxis, ticks, { tickmode: "array" });
    const room = ["boundary", "histogram"].includes(mode) ? 0.04 : 0.12;
    const yaxis = paddedAxis(labels[1], extent(heights), room);
    if (classes) {
      yaxis.tickvals = [...classes.keys()];
      yaxis.ticktext = classes.map((name) => literal(name, 12));
    }
    fillLegend(this.legend, fitLegend(frame, series));
    const traces = [...bands(frame), ...ground(frame), ...series.flatMap((one) => model(frame, one))];
    return this.draw(traces, xaxis, yaxis);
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
    const sound = extent([best, ...tracks.flatMap((run) => (diverged(run) ? run.loss[0] : losses(run)))]);
    const height = stepsScale(extent([best, ...tracks.flatMap(losses)]), sound, tracks.every(diverged));
    const lift = lifter(height);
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
    return this.draw(data, xaxis, paddedAxis(lossName, height));
  }
}
