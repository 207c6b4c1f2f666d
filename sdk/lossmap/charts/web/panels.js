// The cards beside the landscape: the model over the data, the loss by step, and the fitted values.

import { button, element, fillLegend, styled } from "./dom.js";
import { isDrawn, tracesOf } from "./marks.js";
import { Overlay } from "./overlay.js";
import { INK, clamp, draw, extent, lifter, lossAxis, paddedAxis } from "./theme.js";
import { literal } from "./words.js";

const asGiven = ({ places: [x, y, z] }) => ({ x, y, z });

/** The best model's marks, with a cell's predictions in place of its own. */
function cellMarks(best, { values, colour }) {
  let end = 0;
  return best.filter(isDrawn).map(({ shape, places }) => {
    const own = values.slice(end, (end += places[0].length));
    return { shape, places: places.with(-1, own), colour, width: 2 };
  });
}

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
  }

  /** A zoom or a hovered cell seldom changes these charts visibly, and drawing them again is slow. */
  draw(figure) {
    const visible = (_, value) => (typeof value === "number" ? value.toPrecision(7) : value);
    const sketch = JSON.stringify(figure, visible);
    if (sketch === this.#drawn) return undefined;
    this.#drawn = sketch;
    return draw(this.chart, figure);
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

  /** `frame` is from ../fit_content.py, or only a caption that says why nothing is drawn. */
  show(frame, cell) {
    this.#shown = [frame, cell];
    this.#overlay.trace([]);
    if (!frame) return undefined;
    this.caption.textContent = frame.caption;
    this.chart.hidden = this.legend.hidden = !frame.best;
    this.residuals.hidden = !frame.below;
    const hasResiduals = this.residuals.ariaPressed === "true" && Boolean(frame.below);
    this.card.classList.toggle("tall", hasResiduals);
    if (!frame.best) return undefined;
    const moving = cell ? cellMarks(frame.best, cell) : [];
    const keys = cell ? [{ ...moving[0], label: cell.label }] : [];
    fillLegend(this.legend, [...frame.rows, ...frame.best, ...keys, ...frame.band]);

    const part = (name) => tracesOf(frame[name], asGiven).map((trace) => ({ ...trace, name }));
    const [traces, isLine] = [tracesOf(moving, asGiven), moving[0]?.shape === "line"];
    const data = [...["band", "rows", "best"].flatMap(part), ...(isLine ? [] : traces)];
    const figure = { data, layout: fitAxes(frame, cell) };
    const drawn = this.draw(hasResiduals ? withResiduals(figure, part("residuals"), frame.below) : figure);
    this.#overlay.trace(isLine ? traces : []);
    return drawn;
  }
}

/** On a second axis, under the rest. */
function withResiduals({ data, layout: { xaxis, yaxis } }, [dots], { label, reach }) {
  const zero = { zeroline: true, zerolinecolor: INK, domain: [0, 0.25], nticks: 4 };
  const yaxis2 = { ...paddedAxis(label, { low: -reach, high: reach }, 0), ...zero };
  const layout = { xaxis: { ...xaxis, anchor: "y2" }, yaxis: { ...yaxis, domain: [0.31, 1] }, yaxis2 };
  return { data: [...data, { ...dots, yaxis: "y2" }], layout };
}

/** The data sets the limits, which give way to a cell's curve only as far as they must. */
function fitAxes({ rows, best, labels, classes, log, ticks }, cell) {
  const along = (marks, k) => marks.flatMap(({ places }) => places[k] ?? []);
  const [y, errors] = [along(rows, 1), rows[0].errors];
  const [isDensity, isPlane] = [rows[0].shape === "bars", best[0].shape === "boundary"];
  const xaxis = { ...paddedAxis(labels[0], { ...extent(along(rows, 0)), log }), ...ticks };
  const bars = errors ? y.flatMap((value, k) => [value - errors[k], value + errors[k]]) : y;
  const heights = extent(isDensity ? densityHeights(y, along(best, 1)) : bars);
  const shown = cell && !isPlane ? withHalfOf(cell.values, heights) : heights;
  const names = classes && {
    tickvals: [...classes.keys()],
    ticktext: classes.map((name) => literal(name, 12)),
  };
  return { xaxis, yaxis: { ...paddedAxis(labels[1], shown, isDensity || isPlane ? 0.04 : 0.12), ...names } };
}

export class StepsPanel extends Panel {
  constructor(card) {
    super(card, "Loss by step");
  }

  show({ steps, tracks, loss_name: lossName }) {
    if (!steps) return undefined;
    const lift = lifter(steps.height);
    const last = Math.max(1, ...tracks.map((run) => run.step.at(-1)));
    const data = tracesOf(steps.marks, ({ places: [x], loss }) => ({ x, y: loss.map(lift) }));
    this.title.textContent = `Loss by ${tracks[0].unit}`;
    this.caption.textContent = steps.caption;
    const xaxis = { ...paddedAxis(tracks[0].unit, { low: 0, high: last }, 0), ...(last < 8 && { dtick: 1 }) };
    return this.draw({ data, layout: { xaxis, yaxis: lossAxis(lossName, steps.height) } });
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
