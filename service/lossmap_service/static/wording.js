// The server's errors and notes in the page's words, with its fields called by their labels.

import { Refusal } from "./api.js";
import { byId } from "./charts/dom.js";

const READING = "under “How to read the file”";
const OPTIONS = {
  header: "Header line",
  delimiter: "Delimiter",
  decimal: "Decimal mark",
  encoding: "Encoding",
  sheet: "Sheet",
};
const lossCaption = (name) => byId("loss").querySelector(`[value=${name}]`).text;

/** A test holds each against the server's source, so that none outlives the message that it is from. */
export const PHRASES = {
  "with no learning rate": "with the automatic rate",
  "set missing to 'drop' to leave such rows out": "set Missing values to “Drop the row”",
  "They are null, and the argmin is the best of the rest": "They are left blank",
  "Profile instead to allow for it": "To allow for it, choose Refitted in place of Fixed",
  ": ask for intervals": ": find them under More",
  "It is among the minima; a guess or a range picks one": "A narrower range picks one",
  "under chi2 or nll": "under χ² or the negative log-likelihood",
  "sigma is too small": "the standard deviations are too small",
  "list the columns to use in the model's 'features'": "write the formula out",
  ", or use cross_entropy and a network with a unit for each class": "",
  " or cross_entropy": "",
  "Wait for that job to end, or cancel it": "Wait for that job to end, or delete it",
};

/** For what the server puts together from parts. */
const PATTERNS = [
  [/descent\[\d+\] \((\w+)\)/, "$1"],
  [/(?<=\. )grid\[\d+\]: (.)/g, (_, first) => first.toUpperCase()],
  [/(read\.header to \d+ or to) null/, "$1 none"],
  [/read\.\w+(?!.* read\.)[^.]*/, `$& ${READING}`], // At the end of the last sentence that names an option.
  [/read\.(header|delimiter|decimal|encoding|sheet)/g, (_, option) => OPTIONS[option]],
  [/ at column (\d+)/g, " at character $1"],
  [/its left side names the target, .* Columns: none\..*/, "write the right side alone, without the = or ~."],
  [/Remove basins/, "Leave the basins unmapped"],
  [/a test_size of \S+/, "that share of test rows"],
  [
    /(?<=^|use |of |but )(mae|quantile|log_loss|poisson|chi2|nll|huber)\b(?= needs| has|[.,])/g,
    (name) => `the ${lossCaption(name)}`,
  ],
];

const GONE = {
  dataset: "The file is no longer on the server. Choose it again, and the work will go on.",
  job: "The job is no longer on the server.",
};

/** A message that opens otherwise may open with a name, which keeps its case. */
const OPENINGS = [
  /^(the|there|it|its|this|that|these|they) /,
  /^(an|no|only|other|too|several|unknown|give|write|under|column|line|axis|input|job) (?!is |has )/,
  /^a (line|later|name|group's|chart) /,
];

export const inPageWords = (text) =>
  [...Object.entries(PHRASES), ...PATTERNS].reduce((words, change) => words.replace(...change), text);

/** An error's `text`, and the request's `field` that the server blames. */
export function reworded(error) {
  if (!(error instanceof Refusal)) return { text: error.message };
  const [prefix = "", field, part] = error.message.match(/^(\w+)(?:\[\d+\])?(?:\.([^:]+))?: /) ?? [];
  if (error.code === "not_found" && field in GONE) return { field, text: GONE[field] };
  const words = inPageWords(error.message.slice(prefix.length));
  const subject = field === "read" ? OPTIONS[part] : field === "derived" || field === "bounds" ? part : null;
  const sentence = OPENINGS.some((opening) => opening.test(words))
    ? words[0].toUpperCase() + words.slice(1)
    : words;
  return { field, text: subject ? `${subject}: ${words}` : sentence };
}
