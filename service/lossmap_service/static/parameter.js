// One parameter's fields: its role, its range or value, its bounds and where a descent starts.

import { element, group, styled } from "./charts/dom.js";
import { rounded } from "./charts/words.js";
import { fill, numberIn, parsed, refuse } from "./fields.js";

const ROLES = { grid: "On the grid", slider: "On a slider", fixed: "Fixed", profile: "Refitted" };
const POINTS = { grid: "101", slider: "21" };
const MOST_POINTS = 1001;

/** Round the ends of a range, as far as the eye cannot tell. */
function tidy([start, stop], log) {
  const share = Math.min(1, Math.abs(Math.log(Math.abs(stop)) - Math.log(Math.abs(start))));
  const step = (end) => (log ? Math.abs(end) * share : Math.abs(stop - start)) / 200;
  const ends = [start, stop].map((end) => rounded(end, step(end)));
  return ends.every(Number.isFinite) && ends[0] !== ends[1] ? ends : [start, stop];
}

export class Parameter {
  /** Its value at the last best fit, to be fixed at. */
  best = 1;

  constructor(name, settings) {
    this.name = name;
    const field = (tag, key, label, options) => {
      const made = element(tag, { ariaLabel: `${name} ${label}`, ...options });
      made.dataset.setting = `${name}.${key}`;
      return made;
    };
    const end = { placeholder: "auto", oninput: () => (this.home.value = "") };
    this.role = field("select", "role", "role", {
      required: true,
      onchange: () => this.take(this.role.value),
    });
    this.role.append(...Object.entries(ROLES).map(([role, text]) => new Option(text, role)));
    this.ends = [field("input", "from", "from", end), field("input", "to", "to", end)];
    this.points = field("input", "points", "points", {
      defaultValue: POINTS.grid,
      className: "points",
      inputMode: "numeric",
    });
    this.log = field("input", "log", "log scale", { type: "checkbox" });
    this.value = field("input", "value", "value");
    this.home = field("input", "home", "range before zooming", { type: "hidden" });
    this.bounds = [field("input", "low", "at least"), field("input", "high", "at most")];
    this.start = field("input", "start", "start", { placeholder: "auto" });

    const title = () => element("span", { className: "name one-line", title: name }, name);
    this.scale = styled("label", "check", this.log, "log");
    this.range = styled(
      "div",
      "range",
      this.ends[0],
      "to",
      this.ends[1],
      "in",
      this.points,
      "points",
      this.home,
    );
    this.row = group(
      "parameter",
      name,
      styled("div", "head", title(), this.scale, this.value, this.role),
      this.range,
    );
    this.limits = styled("div", "limits", title(), ...this.bounds, this.start);
    for (const part of [this.row, this.limits]) fill(part, settings);
    this.#arrange();
  }

  is(role) {
    return this.role.value === role;
  }

  get isAxis() {
    return this.is("grid") || this.is("slider");
  }

  take(role) {
    this.role.value = role;
    if (this.isAxis && Object.values(POINTS).includes(this.points.value)) this.points.value = POINTS[role];
    if (this.is("fixed") && this.value.value === "") this.value.value = this.best;
    this.#arrange();
  }

  /** Be the stem of so many groups' parameters, if any. That cannot be an axis. */
  standFor(others) {
    for (const title of [this.row, this.limits].map((part) => part.querySelector(".name")))
      title.textContent = title.title = others ? `${this.name}[${others} more]` : this.name;
    for (const option of this.role.options) option.disabled = others > 0 && option.value in POINTS;
    if (others && this.isAxis) this.take("profile");
  }

  #arrange() {
    this.range.hidden = this.scale.hidden = this.start.hidden = !this.isAxis;
    this.value.hidden = this.isAxis;
    this.value.placeholder = this.is("fixed") ? "value" : "guess";
  }

  /** An entry of the request's `grid`. */
  readAxis() {
    const { name } = this;
    const num = Number(this.points.value);
    if (!Number.isInteger(num) || num < 2 || num > MOST_POINTS)
      refuse(this.points, `Give ${name} from 2 to ${MOST_POINTS.toLocaleString("en")} points.`);
    const axis = { name, num, ...(this.log.checked && { scale: "log" }) };
    const given = this.ends.map((end) => numberIn(end, `An end of ${name}`));
    if (given.every((end) => end === undefined)) return axis;
    // With one end typed, the other is the automatic one that its field shows.
    const [start, stop] = this.ends.map((end, k) => given[k] ?? Number(end.placeholder));
    if (Number.isNaN(start + stop) || start === stop)
      refuse(
        this.ends[1],
        `Give ${name} two different ends, or leave both blank for a range around the optimum.`,
      );
    if (this.log.checked && !(Math.sign(start) * Math.sign(stop) > 0))
      refuse(this.ends[0], `On a log scale, the range of ${name} cannot touch or cross zero.`);
    return { name, start, stop, ...axis };
  }

  /** `[low, high]`, or undefined if it has neither. */
  readBounds() {
    const [low = null, high = null] = this.bounds.map((bound) => numberIn(bound, `A bound of ${this.name}`));
    if (low !== null && high !== null && low >= high)
      refuse(this.bounds[1], `The upper bound of ${this.name} must be above the lower one.`);
    return low === null && high === null ? undefined : [low, high];
  }

  /** Whether its range is typed, and the start lies in it. */
  get holdsStart() {
    const [from, to] = this.ends.map(parsed);
    return (parsed(this.start) - from) * (parsed(this.start) - to) <= 0;
  }

  /** Show the ends that the server chose in the fields that are blank. */
  showChosen(values) {
    const ends = tidy([values[0], values.at(-1)], this.log.checked);
    this.ends.forEach((end, k) => (end.placeholder = end.value === "" ? ends[k] : "auto"));
  }

  zoomTo(ends) {
    this.home.value ||= this.ends.map(({ value }) => value).join("~");
    tidy(ends, this.log.checked).forEach((end, k) => (this.ends[k].value = end));
  }

  unzoom() {
    if (this.home.value) this.ends.forEach((end, k) => (end.value = this.home.value.split("~")[k] ?? ""));
    this.home.value = "";
  }
}
