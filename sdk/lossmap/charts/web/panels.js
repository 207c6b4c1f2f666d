// The cards beside the landscape: the model over the data, the loss by step, and the fitted values.

import { button, element, fillLegend, styled } from "./dom.js";
import { bands, fitLegend, ground, leftOver, model } from "./fit-traces.js";
import { Overlay } from "./overlay.js";
import { MUTED, clamp, draw, extent, lifter, line, lossAxis, paddedAxis } from "./theme.js";
import { literal } from "./words.js";

/** With room for the curve, but not for a pole of it. */
function densityHeights(bars, curve) {
  const tallest = extent(bars).high;
  return [0, tallest, ...curve.map((height) => Math.min(height, 1.3 * tallest))];
}

/** A range widened until half of a curve's values are within it. */
function withHalfOf(values, { low, high }) {
  const distance = (value) => Math.abs(value - clamp(value, low, high));
  const nearest = values.filter(Number.isFinite).sort((a, b) => distance(a) - distance(b));
  return extent([low, high, ...nearest.slice(0, Math.ceil(nearest.length / 2))]);
}

class Panel {
  #drawn;

  constructor(card, title) {
    this.card = card;
    this.title = element("h2", {}, title);
    this.caption = styled("p", "caption");
    this.header = element("header", {}, this.title, this.caption);
    this.chart = element("div", { className: "chart", role: "img", ariaLabel: title });
    this.legend = styled("ul", "legend");
    card.append(this.header, this.chart, this.legend);
    card.hidden = true;
  }

  /** A zoom or a hovered cell seldom changes these charts visibly, and drawing them again is slow. */
  draw(data, layout) {
    const visible = (_, value) => (typeof value === "number" ? value.toPrecision(7) : value);
    const sketch = JSON.stringify([data, layout], visible);
    if (sketch === this.#drawn) return undefined;
    this.#drawn = sketch;
    return draw(this.chart, { data, layout });
  }
}

export class FitPanel extends Panel {
  #shown;
  #overlay = new Overlay(this.chart);

  constructor(card, showsResiduals) {
    super(card, "Data and fit");
    const toggle = () => {
      showsResiduals = !showsResiduals;
      this.residuals.ariaPressed = showsResiduals;
      this.show(...this.#shown);
    };
    this.residuals = button("Residuals", toggle, { className: "toggle", ariaPressed: showsResiduals });
    this.header.append(this.residuals);
    card.append(this.#overlay.element);
  }

  /**
   * `frame` holds the rows (`x`, `y`), their `labels`, and a `mode` that says what a series' `values` are:
   * "curve", predictions along `across`, in one of the `pieces` for each group; "histogram", the same over
   * bins, whose edges are `x` and whose heights in each group are `y`; "boundary", probabilities over
   * `across` × `up`, with each row's class in `z`; "agreement", a prediction for each row, to set against
   * its observed value `x`. With no mode, there is only a caption that says why nothing is drawn.
   * The series are the frame's `best` and that of any `cell`.
   */
  show(frame, cell) {
    this.#shown = [frame, cell];
    this.#overlay.trace([]);
    this.card.hidden = !frame;
    if (!frame) return undefined;
    this.caption.textContent = frame.caption;
    this.chart.hidden = this.legend.hidden = !frame.mode;
    this.residuals.hidden = !frame.residuals;
    const hasResiduals = this.residuals.ariaPressed === "true" && Boolean(frame.residuals);
    this.card.classList.toggle("tall", hasResiduals);
    if (!frame.mode) return undefined;
    fillLegend(this.legend, fitLegend(frame, cell ? [frame.best, cell] : [frame.best]));

    const moving = cell ? model(frame, cell) : [];
    const isLine = ({ mode }) => mode === "lines";
    const data = [
      ...bands(frame),
      ...ground(frame),
      ...model(frame, frame.best),
      ...moving.filter((trace) => !isLine(trace)),
      ...(hasResiduals ? leftOver(frame) : []),
    ];
    const axes = fitAxes(frame, cell);
    const drawn = this.draw(data, hasResiduals ? withResiduals(axes, frame.residuals) : axes);
    this.#overlay.trace(moving.filter(isLine));
    return drawn;
  }
}

function withResiduals({ xaxis, yaxis }, { label, reach }) {
  const yaxis2 = { ...paddedAxis(label, { low: -reach, high: reach }, 0), domain: [0, 0.25], nticks: 4 };
  return { xaxis: { ...xaxis, anchor: "y2" }, yaxis: { ...yaxis, domain: [0.31, 1] }, yaxis2 };
}

/** The data sets the limits, which give way to a cell's curve only as far as they must. */
function fitAxes({ mode, x, y, errors, best, labels, classes, log, ticks }, cell) {
  const xaxis = paddedAxis(labels[0], { ...extent(x), log });
  if (ticks) Object.assign(xaxis, ticks, { tickmode: "array" });
  const bars = errors ? y.flatMap((value, k) => [value - errors[k], value + errors[k]]) : y;
  const heights = extent(mode === "histogram" ? densityHeights(y.flat(), best.values) : bars);
  const room = ["boundary", "histogram"].includes(mode) ? 0.04 : 0.12;
  const yaxis = paddedAxis(
    labels[1],
    cell && mode !== "boundary" ? withHalfOf(cell.values, heights) : heights,
    room,
  );
  if (classes)
    Object.assign(yaxis, {
      tickvals: [...classes.keys()],
      ticktext: classes.map((name) => literal(name, 12)),
    });
  return { xaxis, yaxis };
}

export class StepsPanel extends Panel {
  constructor(card) {
    super(card, "Loss by step");
  }

  show({ steps, tracks, loss_name: lossName }) {
    this.card.hidden = !steps;
    if (!steps) return undefined;
    const lift = lifter(steps.height);
    const last = Math.max(1, ...tracks.map((run) => run.step.at(-1)));
    const data = [line({ x: [0, last], y: [steps.floor, steps.floor].map(lift) }, MUTED, 1, "dot")];
    for (const { step: x, loss, test_loss: test, colour } of tracks) {
      data.push(line({ x, y: loss.map(lift) }, colour, 2));
      if (test) data.push(line({ x, y: test.map(lift) }, colour, 2, "dash"));
    }
    this.title.textContent = `Loss by ${tracks[0].unit}`;
    this.caption.textContent = steps.caption;
    const xaxis = { ...paddedAxis(tracks[0].unit, { low: 0, high: last }, 0), ...(last < 8 && { dtick: 1 }) };
    return this.draw(data, { xaxis, yaxis: lossAxis(lossName, steps.height) });
  }
}

/** `values` has a `title`, and a `table` with `statistics` or else some `facts`, in the account's words. */
export function showValues(card, values) {
  card.hidden = !values;
  if (!values) return;
  const { title, table, statistics = [], facts } = values;
  const row = (...cells) => element("tr", {}, ...cells);
  const signed = (text) => text.replaceAll("-", "−");
  const quantity = (tag, [name, ...numbers]) => {
    const colSpan = table.header.length - numbers.length;
    return row(element("th", { colSpan }, name), ...numbers.map((text) => element(tag, {}, signed(text))));
  };
  const rows = table
    ? [quantity("th", table.header), ...table.rows.map((cells) => quantity("td", cells))]
    : facts.map(([heading, text]) => row(element("th", {}, heading), element("td", {}, text)));
  card.replaceChildren(
    element("header", {}, element("h2", {}, title)),
    styled("div", "scrolls", styled("table", table ? "values" : "facts", ...rows)),
    styled("ul", "statistics", ...statistics.map((text) => element("li", {}, signed(text)))),
  );
}
