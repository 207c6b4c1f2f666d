// The explorer: any change to the controls makes a request, whose reply fills the charts.

import { readAddress, watchAddress } from "./address.js";
import { Board } from "./charts/board.js";
import { byId } from "./charts/dom.js";
import { chooseSomeOptimizer } from "./descent.js";
import { watchEdits } from "./edits.js";
import { addExports } from "./exports.js";
import { watchForFiles } from "./files.js";
import { arrangePage } from "./layout.js";
import { addLibrary } from "./library.js";
import { showMenu, watchMenu } from "./menu.js";
import { doubtStart, startAt, zoom } from "./parameters.js";
import { predict } from "./prediction.js";
import { Result } from "./result.js";
import { Session } from "./session.js";
import { cancelAll } from "./status.js";

const KEEPS_RANGES =
  "#descent *, #rate-field *, [data-setting$='.start'], .points, #kept, #derived, #more .check *";

/** A listener that changes the controls from the picture, unless that is still of another source. */
const fromPicture = (change) => (given) => {
  if (!session.isShown) return;
  change(given);
  session.noteEdit();
  session.update();
};

const board = new Board({
  predict: (params) => predict(result.shown.reply, params),
  onZoom: fromPicture(zoom),
  onPick: fromPicture(({ params }) => {
    startAt(params);
    chooseSomeOptimizer();
  }),
  onView: () => session.noteEdit(),
});
const result = new Result(board);
const session = new Session(board, result);
const visit = (settings) => session.visit(settings);

function onEdit(field) {
  if (!field.matches(KEEPS_RANGES)) {
    doubtStart();
    board.zoom.expect();
  }
  if (field.matches("#basins:checked")) board.choices.view.tab = "Basins";
  session.noteEdit();
}

watchEdits(onEdit, (pause) => session.update(pause));
byId("again").onclick = () => session.update();
byId("cancel").onclick = cancelAll;
addExports(() => result.settled());
addLibrary({
  onOpen: visit,
  onDelete: (key) =>
    key === session.source?.key ? session.open(readAddress()) : showMenu(byId("example").value),
});
arrangePage();
watchMenu(visit);
watchForFiles((file, read) => session.openFile(file, read));
watchAddress((settings) => session.open(settings));
