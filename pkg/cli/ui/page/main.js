import { readChoices } from "./choices.js";
import { showControls, startControls } from "./controls.js";
import { Details } from "./details.js";
import { follow } from "./feed.js";
import { JobList } from "./jobs.js";
import { GPUMap } from "./map.js";
import { sceneOf } from "./scene.js";
import { showConnection, showTotals } from "./status.js";
import { showTree } from "./tree.js";

const [details, map, jobs] = [new Details(), new GPUMap(), new JobList()];

/** @type {View | undefined} */
let view;

function paint() {
  if (!view) return;
  const scene = sceneOf(view, readChoices());
  showControls(scene);
  showTotals(view);
  showTree(scene);
  // The panel goes first, since the others have less width beside it.
  details.show(scene);
  map.show(scene);
  jobs.show(scene);
}

startControls(paint);
addEventListener("hashchange", paint);
await follow((update) => {
  view = update?.view ?? view;
  showConnection(update, view);
  if (update?.view) paint();
});
