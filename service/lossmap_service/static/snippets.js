// A request as a curl command and as Python.

/** JSON, in which nothing is invisible or can act on a terminal. A string in it is also Python's. */
function json(value) {
  const escaped = (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\u007f-\u009f\u200b-\u200f\u2028-\u202e\u2066-\u2069]/g, escaped);
}

const shellWord = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

/** The key is read from the environment, so that the command can be passed on. */
export function curlText(request, url, needsKey) {
  const fields = Object.entries(request).map(([name, value]) => `  ${json(name)}: ${json(value)}`);
  return [
    `curl ${shellWord(url)}`,
    ...(needsKey ? ['-H "Authorization: Bearer $LOSSMAP_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `--data-binary ${shellWord(`{\n${fields.join(",\n")}\n}`)}`,
  ].join(" \\\n  ");
}

function python(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(python).join(", ")}]`;
  if (typeof value !== "object") return json(value);
  const items = Object.entries(value).map(([key, inner]) => `${json(key)}: ${python(inner)}`);
  return `{${items.join(", ")}}`;
}

/** For an upload, the script reads the file of that name from its own folder. */
export function pythonText({ data, dataset, ...fields }, { name: fileName, read }) {
  if (read) fields.read = read;
  const block = (value) =>
    Array.isArray(value) && typeof value[0] === "object"
      ? `[\n${value.map((item) => `        ${python(item)},\n`).join("")}    ]`
      : python(value);
  const keywords = Object.entries(fields).map(([name, value]) => `    ${name}=${block(value)},\n`);
  const hasData = data || dataset;
  return `import lossmap

${hasData ? `data = ${python(data ?? fileName)}\n` : ""}land = lossmap.compute(
${hasData ? "    data,\n" : ""}${keywords.join("")})
print(land.best_params)
`;
}
