// Errors and notes, each beside the field that it concerns.

import { byId, element, styled } from "./charts/dom.js";

// For each place on the page: its title, the request's fields that it edits, and the codes of its notes.
const PLACES = {
  data: ["Data", /^(data|dataset|file|read|target|missing|columns|rows_dropped|class\w*|\w*_read)$/],
  model: ["Formula", /^(model|params)$/],
  loss: ["Loss", /^(loss|sigma)$/],
  parameters: [
    "Parameters",
    /^(grid|fixed|profile|guess|minimum_on_edge|non_finite_cells|under_resolved|flat_direction)$/,
  ],
  descent: ["Descent", /^(descent|diverged)$/],
};

const box = (place) => byId(`${place}-messages`);
const placeOf = (word) => Object.keys(PLACES).find((place) => PLACES[place][1].test(word));

export function clearMessages() {
  for (const messages of document.querySelectorAll(".messages")) messages.replaceChildren();
  for (const field of document.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
}

export function showNotes(notes) {
  for (const note of notes) box(placeOf(note.code) ?? "parameters").append(styled("p", "note", note.message));
}

export function showError({ message }) {
  const [prefix, field] = message.match(/^(\w+)[\w.[\]]*: /) ?? [];
  const place = placeOf(field ?? "");
  if (!place) {
    box("result").replaceChildren(styled("p", "error", message));
    return;
  }
  // The place says which field it is, unless the message goes into one of its parts.
  const words = prefix === `${field}: ` ? message.slice(prefix.length) : message;
  const sentence = words.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  box(place).prepend(styled("p", "error", sentence));
  byId(field === "model" ? "formula" : field)?.setAttribute("aria-invalid", true);
  // In a narrow window the field may be far below the charts.
  const onclick = (event) => {
    event.preventDefault();
    box(place).scrollIntoView({ block: "center" });
  };
  const link = element("a", { href: `#${place}-messages`, onclick }, PLACES[place][0]);
  box("result").replaceChildren(styled("p", "error pointer", "Not updated: see ", link, "."));
}
