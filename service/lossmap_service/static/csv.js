// A landscape as CSV: a row for each cell.

/** A spreadsheet runs a cell that begins like a formula, even in quotes. An apostrophe keeps it text. */
function heading(name) {
  const text = /^\s*[=+\-@]|^[\t\r]/.test(name) ? `'${name}` : name;
  return /^\w+$/.test(text) ? text : `"${text.replaceAll('"', '""')}"`;
}

export function csvText(land) {
  const surfaces = [
    ...Object.entries(land.profiled ?? {}),
    ...["loss", "accuracy", "test_loss", "test_accuracy"].map((name) => [name, land[name]]),
    ["basin", land.basins?.index],
  ].filter(([, cells]) => cells);
  const places = land.axes.reduce(
    (rows, { values }) => rows.flatMap((row) => values.map((value) => [...row, value])),
    [[]],
  );
  const columns = surfaces.map(([, cells]) => cells.flat(Infinity));
  const names = [...land.axes.map(({ name }) => name), ...surfaces.map(([name]) => name)];
  const header = names.map(heading).join(",");
  const lines = places.map((place, k) => [...place, ...columns.map((cells) => cells[k])].join(","));
  // Excel reads a file as UTF-8 only after a byte-order mark, which plain ASCII is better without.
  return `${/[^\0-\x7f]/.test(header) ? "\ufeff" : ""}${[header, ...lines].join("\r\n")}\r\n`;
}
