// Fields as settings: a `URLSearchParams` of the texts in those that have a `data-setting`.

import { ShownError } from "./api.js";

const fieldsIn = (container) => [...container.querySelectorAll("[data-setting]")];
const textOf = (field) => (field.type !== "checkbox" ? field.value : field.checked ? "1" : "");

function usualText(field) {
  if (field.options) return field.options[0]?.value ?? "";
  return field.type === "text" ? field.defaultValue : "";
}

/** A field that the settings lack, or give no choice of its menu, is set as usual. */
export function fill(container, settings) {
  for (const field of fieldsIn(container)) {
    const text = settings.get(field.dataset.setting) ?? usualText(field);
    if (field.type === "checkbox") field.checked = text !== "";
    else field.value = text;
    if (field.selectedIndex === -1) field.selectedIndex = 0;
  }
}

/** What is as usual is left out, unless the field is `required`. */
export function gather(container) {
  const telling = fieldsIn(container).filter((field) => field.required || textOf(field) !== usualText(field));
  return new URLSearchParams(telling.map((field) => [field.dataset.setting, textOf(field)]));
}

/** Set a field as its user would, so that the page computes again. */
export function enter(field, text) {
  field.value = text;
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

export function refuse(input, message, offers) {
  throw new ShownError(message, { input, offers });
}

/** Undefined if the field is blank, and NaN if it holds no finite number. */
export function parsed({ value }) {
  const text = value.trim().replaceAll("−", "-");
  if (text === "") return undefined;
  return Number.isFinite(Number(text)) ? Number(text) : NaN;
}

/** The number in a field; undefined if it is blank. `what` begins a sentence. */
export function numberIn(input, what) {
  const value = parsed(input);
  return Number.isNaN(value) ? refuse(input, `${what} is not a number. Write it like 0.5 or 2e-3.`) : value;
}

/** Tie a slider of powers of ten to the field that holds its value. Returns what moves it to that value. */
export function logSlider(slider, field) {
  function follow() {
    if (parsed(field) > 0) slider.value = Math.log10(parsed(field));
    slider.ariaValueText = field.value || "automatic";
  }
  field.addEventListener("input", follow);
  slider.addEventListener("input", () => {
    slider.ariaValueText = field.value = Number((10 ** slider.valueAsNumber).toPrecision(2));
  });
  return follow;
}
