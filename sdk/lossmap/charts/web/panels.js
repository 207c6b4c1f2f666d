// The two cards beside the landscape: the model over the data, and the loss by step.

import { element, fillLegend } from "./dom.js";
import { INK, MUTED, draw, paddedAxis } from "./theme.js";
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
    this.caption = element("p", { className: "caption" });
    this.chart = element("div", { className: "chart", role: "img", "aria-label": title });
    this.legend = element("ul", { className: "legend" });
    card.append(element("header", {}, this.title, this.caption), this.chart, this.legend);
  }

  /** A zoom seldom changes these charts visibly, and drawing them again would take a third of its time. */
  draw(figure) {
    const sketch = JSON.stringify(figure, (_, value) =>
      typeof value === "number" ? value.toPrecision(7) : value,
    );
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
    const { mode, x, y, labels, classes } = frame;
    this.card.hidden = false;
    this.caption.textContent = frame.caption;
    this.chart.hidden = this.legend.hidden = !mode;
    if (!mode) return undefined;
    const marker = x.length <= 200 ? { size: 6, opacity: 0.8 } : { size: 3.5, opacity: 0.45 };
    const color = mode === "boundary" ? frame.z.map((k) => CLASS_COLOURS[Math.round(k)]) : MUTED;
    const ends = Object.values(extent(x));
    const ground =
      mode === "agreement"
        ? { x: ends, y: ends, mode: "lines", line: { color: INK, width: 1, dash: "dot" } }
        : { x, y, mode: "markers", marker: { ...marker, color } };
    const figures = {
      curve: ({ values, colour = INK, width = 2 }) => {
        const line = { color: colour, width, simplify: false };
        return { x: frame.across, y: values, mode: "lines", line };
      },
      agreement: ({ values, colour = INK }) => ({
        x,
        y: values,
        mode: "markers",
        marker: { ...marker, color: colour },
      }),
      boundary: ({ values, colour = INK, width = 2 }) => ({
        type: "contour",
        x: frame.across,
        y: frame.up,
        z: frame.up.map((_, j) => values.slice(j * frame.across.length, (j + 1) * frame.across.length)),
        contours: { start: 0.5, end: 0.5, size: 1, coloring: "none" },
        line: { color: colour, width },
        showscale: false,
      }),
    };
    // The data sets the limits. A poor candidate leaves the picture.
    const xaxis = paddedAxis(labels[0], extent(x));
    const yaxis = paddedAxis(labels[1], extent(y), mode === "boundary" ? 0.04 : 0.12);
    if (classes) {
      Object.assign(yaxis, {
        tickvals: [...classes.keys()],
        ticktext: classes.map((name) => literal(name, 12)),
      });
    }
    const keys = (frame.keys ?? []).map((label, k) => ({ label, colour: CLASS_COLOURS[k], shape: "dot" }));
    const shape = mode === "agreement" ? "dot" : "line";
    fillLegend(this.legend, [...keys, ...series.map((one) => ({ colour: INK, ...one, shape }))]);
    const data = [ground, ...series.map(figures[mode])];
    return this.draw({ data, layout: { xaxis, yaxis } });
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
    const lift = (loss) => (loss === null ? null : Math.min(Math.max(loss, low), high * 1e3 + 1));
    const last = Math.max(1, ...tracks.map((run) => run.step.at(-1)));
    const line = (x, y, color, dash, width = 2) => ({
      x,
      y: y.map(lift),
      mode: "lines",
      line: { color, dash, width },
    });
    const data = tracks.flatMap((run) => [
      line(run.step, run.loss, run.colour, "solid"),
      ...(run.test_loss ? [line(run.step, run.test_loss, run.colour, "dash")] : []),
    ]);
    data.unshift(line([0, last], [best, best], MUTED, "dot", 1));
    this.title.textContent = `Loss by ${tracks[0].unit}`;
    const tested = tracks.some((run) => run.test_loss) ? "Dashed: test. " : "";
    this.caption.textContent = `${tested}Dotted: the ${polished ? "optimum" : "lowest cell"}`;
    const xaxis = paddedAxis(tracks[0].unit, { low: 0, high: last }, 0);
    const yaxis = paddedAxis(lossName, { low, high, log });
    return this.draw({ data, layout: { xaxis, yaxis } });
  }
}
