// The explorer: any change to the controls makes a request, whose reply fills the charts.

import { ShownError } from "./api.js";
import { byId, element } from "./charts/dom.js";
import { StepsPanel } from "./charts/panels.js";
import { Viewer } from "./charts/viewer.js";
import { descentRuns, forgetStart, keepStart, optimizerColour, setDescent, startAt } from "./descent.js";
import { EXAMPLES } from "./examples.js";
import { addExports, enableExports } from "./exports.js";
import { showCell, showFit } from "./fit.js";
import { clearMessages, showError, showNotes } from "./messages.js";
import { modelFields, parameterNames, setModel, showSource } from "./model.js";
import { adoptReply, parameterFields, setParameters, showParameters, zoom } from "./parameters.js";
import { shortcut } from "./reuse.js";
import { exampleSource, firstGuess, uploadSource, watchForFiles } from "./source.js";
import { cancel, isBusy, runTask, say, setStale, showProgress, showRun } from "./status.js";
import { compute } from "./work.js";

const [menu, controls] = ["example", "controls"].map(byId);
const steps = new StepsPanel(byId("steps"));
const viewer = new Viewer(byId("landscape"), {
  onCell: showCell,
  onPick({ params }) {
    startAt(params);
    update();
  },
  onZoom(ranges) {
    zoom(ranges);
    update();
  },
});

let source;
let shown = null; // The `{land, request, source}` on the screen.
let latest; // The last update, which may still be running.
let typing; // The timer that waits for a pause.
let sliding = false; // Whether the slider has moved since the request on its way was made.

async function buildRequest(signal) {
  const names = await parameterNames(signal);
  if (names) showParameters(names);
  const request = { ...source.fields, ...modelFields(), ...parameterFields() };
  return names ? { ...request, descent: descentRuns(request), polish: true } : request;
}

async function refresh(signal) {
  const request = await buildRequest(signal);
  const { ask, complete } = shortcut(request, shown);
  const { landscape, chart } = await (await compute(ask, "chart", signal, showProgress)).json();
  const land = complete({ ...landscape, ...chart });
  signal.throwIfAborted(); // This is what keeps a late reply from overwriting a newer one.
  shown = { land, request, source };
  for (const run of land.tracks) run.colour = optimizerColour(run.name);
  adoptReply(land);
  keepStart(land);
  clearMessages();
  showNotes(land.notes);
  setStale(false);
  enableExports(true);
  await Promise.all([showFit(land), viewer.show(land), steps.show(land)]);
  showRun(land.run);
}

/** Run a task, and put what goes wrong into words. `outdates` says that its failure leaves the charts stale. */
async function attempt(doing, task, outdates) {
  try {
    return await runTask(doing, task);
  } catch (error) {
    if (error === "replaced") return null;
    // An edit may have left the start where the loss is not finite. The server then picks another.
    if (/^descent\[\d+\]\.start/.test(error.message) && forgetStart()) return update();
    if (outdates) setStale(true);
    say(error === "cancelled" ? "Cancelled" : outdates ? "Not updated" : "");
    if (error === "cancelled") return null;
    clearMessages();
    showError(error);
    error.input?.setAttribute("aria-invalid", true);
    if (!(error instanceof ShownError)) reportError(error);
    return null;
  }
}

async function update() {
  clearTimeout(typing);
  sliding = false;
  await (latest = attempt("Computing…", refresh, true));
  if (sliding && !isBusy()) update();
}

function open(next, settings) {
  source = next;
  showSource(source);
  setModel(source, settings);
  setParameters(settings.parameters, typeof settings.model !== "string");
  setDescent(settings.descent);
  update();
}

function openExample() {
  const example = EXAMPLES[menu.selectedIndex];
  menu.options[EXAMPLES.length]?.remove();
  open(exampleSource(example), example);
}

async function openFile(file) {
  clearTimeout(typing);
  const next = await attempt("Reading the file…", (signal) => uploadSource(file, signal), isBusy());
  if (!next) return;
  const names = ({ columns }) => JSON.stringify(columns.map(({ name }) => name));
  const sameColumns = source.fields.dataset && names(next) === names(source);
  menu.options[EXAMPLES.length] = element("option", { disabled: true }, "Your file");
  menu.selectedIndex = EXAMPLES.length;
  if (!sameColumns) return open(next, { ...firstGuess(next), descent: { optimizers: ["gd"] } });
  showSource((source = next)); // A corrected file keeps the formula and the ranges.
  update();
}

async function fetchAs(format) {
  // The file is of what the controls say, so work that is under way finishes first.
  for (let awaited; awaited !== latest;) await (awaited = latest);
  const fetchFile = async (signal) => (await compute(shown.request, format, signal, showProgress)).blob();
  const blob = await attempt("Making the file…", fetchFile, false);
  if (blob) showRun(shown.land.run);
  return blob;
}

const isTyped = ({ type }) => type === "text";

controls.addEventListener("input", ({ target }) => {
  if (target.id === "formula" || target.closest(".parameter .range")) forgetStart();
  if (isTyped(target)) {
    clearTimeout(typing);
    typing = setTimeout(update, 450);
  } else if (target.type === "range") {
    // Aborting at every step of a drag would let no reply through.
    if (isBusy()) sliding = true;
    else update();
  }
});
controls.addEventListener("change", ({ target }) => {
  if (target.id === "target" || target.closest(".parameter .head select, .parameter .check")) forgetStart();
  if (target.type === "range" ? sliding : !isTyped(target) && target.type !== "file") update();
});
controls.addEventListener("keydown", ({ key, target }) => key === "Enter" && isTyped(target) && update());
controls.onsubmit = (event) => event.preventDefault();
byId("cancel").onclick = () => {
  sliding = false;
  cancel("cancelled");
};
byId("again").onclick = update;
menu.append(...EXAMPLES.map(({ name }) => new Option(name)));
menu.onchange = openExample;
watchForFiles(openFile);
addExports(() => shown, fetchAs);
openExample();
