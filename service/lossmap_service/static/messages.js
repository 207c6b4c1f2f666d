// Errors, each beside the field that it concerns and always in view, and the notes on a result.

import { button, byId, element, styled } from "./charts/dom.js";
import { enter } from "./fields.js";
import { inPageWords, reworded } from "./wording.js";

// The id of the part of the page that stands for each field of a request.
const PARTS = {
  ...{ data: "file", dataset: "file", file: "file", read: "file", target: "target" },
  ...{ model: "formula", objective: "formula", loss: "loss", sigma: "sigma" },
  ...{ grid: "parameters", fixed: "parameters", profile: "parameters", guess: "parameters" },
  ...{ descent: "steps-most", penalty: "penalty-terms", bounds: "bounds" },
  ...{ split: "split", weights: "weights", derived: "derived", basins: "basins", intervals: "intervals" },
};
const ABOUT_DATA = ["rows_dropped", "classes", "data_read"];
const URGENT = ["diverged", "overshot"];

const banner = byId("result-messages");
// The banner repeats an error only while that is out of sight.
const watcher = new IntersectionObserver((seen) => (banner.hidden = seen.at(-1).intersectionRatio > 0.95), {
  threshold: 0.95,
  rootMargin: "-40px 0px 0px", // On a phone, the status covers the top.
});

/** `offers` are `[label, action]`. */
export function message(className, text, offers = []) {
  const buttons = offers.map(([label, action]) => button(label, action, { className: "one-line" }));
  return styled("p", className, text, ...(buttons.length ? [styled("span", "offers", ...buttons)] : []));
}

export function clearMessages() {
  for (const messages of document.querySelectorAll(".messages")) messages.replaceChildren();
  for (const field of document.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
}

export function showNotes(notes) {
  const urgentFirst = notes.toSorted((a, b) => URGENT.includes(b.code) - URGENT.includes(a.code));
  for (const { code, message: text } of urgentFirst)
    byId(ABOUT_DATA.includes(code) ? "data-messages" : "notes").append(message("note", inPageWords(text)));
}

/** `offers` come before the error's own. */
export function showError(error, offers = []) {
  for (const earlier of document.querySelectorAll(".messages .error")) earlier.remove();
  watcher.disconnect();
  banner.hidden = false;
  const { text, field } = reworded(error);
  const input = error.input ?? (Object.hasOwn(PARTS, field) ? byId(PARTS[field]) : null);
  const all = [...offers, ...remedies(error), ...(error.offers ?? [])];
  if (!input?.closest(".controls") || input.closest("[data-for][hidden]")) {
    banner.append(message("error", text, all));
    return;
  }
  const beside = message("error", text, all);
  byId(input.closest("[aria-describedby]").getAttribute("aria-describedby")).prepend(beside);
  input.setAttribute("aria-invalid", true);
  if (input.closest("details")) input.closest("details").open = true;
  if (/\bread\.\w/.test(error.message)) byId("reading").open = true;

  const reveal = () => {
    beside.scrollIntoView({ block: "center" });
    input.focus({ preventScroll: true });
  };
  banner.hidden = true;
  banner.append(
    element("div", { ariaLive: "off" }, message("error", text, [...all, ["Show where", reveal]])),
  );
  watcher.observe(beside);
}

function remedies({ message: text }) {
  return text.includes("set missing to 'drop'")
    ? [["Drop such rows", () => enter(byId("missing"), "drop")]]
    : [];
}
