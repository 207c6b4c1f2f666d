// Text that only the browser can make: of a hovered cell, a zoomed range or a name. Python words the rest.

/** A user's text for Plotly, which reads a subset of HTML in every label, links included. */
export function literal(text, most = 48) {
  const letters = [...text];
  const short = letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
  return short.replace(/[&<>$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

export function number(value, digits = 4) {
  if (!Number.isFinite(value)) return "not finite";
  const rounded = Number(value.toPrecision(digits));
  const size = Math.abs(rounded);
  const [plain, short] = [String(rounded), rounded.toExponential().replace("+", "")];
  const extreme = size >= 1e6 || (size < 1e-4 && size > 0);
  return (extreme && short.length < plain.length ? short : plain.replace("+", "")).replaceAll("-", "−");
}

/** No line breaks between a name and its value. */
export const unbroken = (text) =>
  text.replace(/ ([=±]) /g, "\u00a0$1\u00a0").replace(/, ((test )?loss) /g, ", $1\u00a0");

export const count = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;

/** The nearest multiple of the largest of 1, 5, 10, 50… that is within `step`. */
export function rounded(value, step) {
  let unit = 10 ** Math.floor(Math.log10(step));
  if (step >= 5 * unit) unit *= 5;
  return Number((Math.round(value / unit) * unit).toPrecision(15));
}
