// The controls as a whole: filled from settings, and read as a request.

import { byId } from "./charts/dom.js";
import { readRuns, showDescent } from "./descent.js";
import { fill, refuse } from "./fields.js";
import { modelFields, offerColumns, showModel } from "./model.js";
import { describeFormula, showColumns } from "./names.js";
import { freeNames, parameterFields, readStart, setParameters, showParameters } from "./parameters.js";
import { penaltyFields, showPenalty } from "./penalty.js";

const [split, derived, basins, intervals, direct] = ["split", "derived", "basins", "intervals", "direct"].map(
  byId,
);

export function setControls(source, settings) {
  offerColumns(source);
  showColumns(source);
  setParameters(settings, source.kind === "network");
  fill(document.body, settings);
  showModel();
  showDescent();
  showPenalty();
  // What is in use is never folded away.
  const inUse = /^(penalty|test|weights|derived|basins|intervals|direct|.+\.low|.+\.high)$/s;
  byId("more").open = [...settings.keys()].some((key) => inUse.test(key));
}

function readDerived() {
  const parts = derived.value.split(";").filter((part) => part.trim());
  return parts.map((part) => {
    const [, name, formula] = part.match(/^\s*([^=]*[^=\s])\s*=(.+)$/) ?? [];
    return name
      ? [name, formula.trim()]
      : refuse(derived, "Write each as name = formula, with ; between them.");
  });
}

function extraFields(source) {
  const quantities = readDerived();
  const hasData = source.kind === "data";
  return {
    ...(hasData && split.value && { split: { test_size: Number(split.value) } }),
    ...(hasData && intervals.checked && { intervals: true }),
    ...(hasData && direct.checked && { method: "direct" }),
    ...(quantities.length && { derived: Object.fromEntries(quantities) }),
    ...(basins.checked && { basins: readRuns(source, true)[0] }),
  };
}

export async function readRequest(source, signal) {
  if (source.kind === "network") return { ...source.fields, ...modelFields(), ...parameterFields() };
  const names = await describeFormula(source, signal);
  showParameters(names);
  const request = { ...source.fields, ...modelFields(names.text), ...parameterFields() };
  const start = readStart();
  const descent = readRuns(source).map((run) => (Object.keys(start).length ? { ...run, start } : run));
  return { ...request, ...penaltyFields(freeNames(names)), ...extraFields(source), descent, polish: true };
}
