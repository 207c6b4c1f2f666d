// What a new file's columns are for, going by their names and ranges.

const ERROR_WORD =
  /^(sig|sigmas?|σ|±|errs?|error(s|bars?)?|s[de]m?|std(e?v|dev|err)?|dev|deviation|unc(ert.*)?)$/;
const ERROR_AFFIX = /^(?:d|δ|∆|e|s|u|σ|delta|err|sig|sigma)(.+)$|^(.+?)(?:err|error|sd|std|sig|sigma|unc)$/;
const TARGET_NAME = /^(y|target|label|response|outcome)$/;
const COUNTER_NAME = /^(id|index|idx|row|no|nr|unnamed\d*)$/;

export const isNumeric = ({ type, width }) =>
  ["number", "boolean", "mixed", "index"].includes(type) && !width;

/** A column's name as a formula must write it. */
export const quoted = (name) => (/^[\p{L}_][\p{L}\d_]*$/u.test(name) ? name : `\`${name}\``);

/** The words of a name, in lower case and without a unit in brackets. */
function wordsOf({ name }) {
  const spaced = name.replace(/(?<=.)[([].*[)\]]\s*$/, "").replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2");
  return spaced.toLowerCase().match(/[\p{L}\d∆]+|±/gu) ?? [];
}

const stem = (column) => wordsOf(column).join("");

/** The column that this one gives the errors of, as `dy` does of `y`; "any" if it does not say; or null. */
function errorsOf(column, columns) {
  if (!isNumeric(column) || column.min < 0) return null;
  const words = wordsOf(column);
  const rest = words.filter((word) => !ERROR_WORD.test(word));
  const named = (text) => columns.find((other) => other !== column && text && stem(other) === text);
  if (rest.length < words.length) return named(rest.join("")) ?? "any";
  const [, after, before] = stem(column).match(ERROR_AFFIX) ?? [];
  return named(after ?? before) ?? null;
}

/** The name of the column of standard deviations for this target, if one looks like it. */
export function guessSigma(columns, targetName) {
  const target = columns.find(({ name }) => name === targetName);
  const giving = (whose) => columns.find((each) => each !== target && errorsOf(each, columns) === whose);
  return (giving(target) ?? giving("any"))?.name;
}

/** The numeric columns that could be an input or the target. Any will do where those are too few. */
function measurements(columns) {
  const numeric = columns.filter(isNumeric);
  const exact = numeric.filter((column) => !errorsOf(column, columns));
  const varied = exact.filter(({ min, max }) => min < max);
  const real = varied.filter((column) => column.type !== "index" && !COUNTER_NAME.test(stem(column)));
  return [real, varied, exact].find((some) => some.length > 1) ?? numeric;
}

function freeNames(columns) {
  const taken = new Set(columns.map(stem));
  const pairs = [
    ["a", "b"],
    ["p", "q"],
    ["b0", "b1"],
  ];
  return pairs.find((pair) => !pair.some((name) => taken.has(name))) ?? ["intercept_", "slope_"];
}

/** First settings for a new file: a straight line from its first measurement to its likeliest target. */
export function firstGuess(columns) {
  const measured = measurements(columns);
  const target =
    columns.find((column) => TARGET_NAME.test(stem(column))) ??
    measured.findLast(({ name }) => columns.some((other) => errorsOf(other, columns)?.name === name)) ??
    (measured.length > 1 ? measured : columns).at(-1);
  const input = measured.find((column) => column !== target);
  const [intercept, slope] = freeNames(columns);
  const line = input ? `${intercept} + ${slope}*${quoted(input.name)}` : intercept;
  const binary = target.type === "text" || target.type === "boolean";
  const model = binary ? { formula: `sigmoid(${line})`, loss: "log_loss" } : { formula: line };
  return { target: target.name, ...model, optimizers: "gd" };
}
