import { choose, readChoices } from "./choices.js";
import { element, find, say, segment } from "./dom.js";
import { isLeaf } from "./scene.js";
import { number } from "./words.js";

/**
 * Each queue keeps its button, so an update takes away neither the focus nor a click.
 * @type {Map<string, HTMLButtonElement>}
 */
let buttons = new Map();

/** @param {Scene} scene */
export function showTree(scene) {
  const { queues, hidden } = scene.view;
  const why = hidden.includes("queues") ? "You may not list queues. The ClusterRole muster-viewer allows it." : "There are no queues, so no pod has a quota.";
  say("#no-queues", queues.length > 0 ? "" : why);
  find("#tree-head").hidden = queues.length === 0;
  if (String([...buttons.keys()]) !== String(queues.map((queue) => queue.name))) {
    buttons = new Map(queues.map(({ name }) => [name, buttons.get(name) ?? newButton(name)]));
    find("#tree").replaceChildren(...buttons.values());
  }
  [...buttons.values()].forEach((button, at) => fill(button, scene, at));
  const figures = Math.max(12, ...[...buttons.values()].map((button) => button.children[2].textContent?.length ?? 0));
  find("#queues").style.setProperty("--figures", `${0.85 * figures}ch`);
}

/** @param {string} name */
function newButton(name) {
  const button = element("button", "queue");
  button.addEventListener("click", () => choose({ queue: readChoices().queue === name ? "" : name }));
  return button;
}

/**
 * @param {HTMLButtonElement} button
 * @param {Scene} scene
 * @param {number} at
 */
function fill(button, { view, choices, colourOf }, at) {
  const queue = view.queues[at];
  const { used, guaranteed, limit, pending, gpuHours } = queue;
  const orDash = (/** @type {number | null} */ value) => value === null ? "–" : number(value);
  const hours = orDash(gpuHours !== null && gpuHours >= 10 ? Math.round(gpuHours) : gpuHours);
  const state = queue.problem ? element("span", "bad", " invalid") : queue.paused ? element("span", "warn", " paused") : "";
  const leaf = isLeaf(view.queues, at);
  button.style.setProperty("--depth", String(queue.depth));
  button.style.setProperty("--colour", leaf ? colourOf(queue.name) : "var(--faint)");
  button.ariaPressed = String(choices.queue === queue.name);
  button.ariaLabel = button.title = `${queue.name}: ${number(used)} GPUs used, guarantee ${orDash(guaranteed)}, limit ${orDash(limit)}, ` +
    `${number(pending)} waiting, ${number(queue.reserved)} of those reserved, ${hours} GPU-hours. ${queue.problem ?? (queue.paused ? "It is paused." : "")}`;
  button.replaceChildren(
    element("span", "", leaf ? element("span", "swatch") : "", element(leaf ? "span" : "b", "", queue.name), state),
    meter(queue),
    element("span", "", element("b", "", number(used)), ` / ${orDash(guaranteed)} / ${orDash(limit)}`),
    element("span", pending > 0 ? "warn" : "faint", number(pending)),
    element("span", "", hours));
}

/**
 * It is as long as the largest of use, guarantee and limit.
 * @param {Queue} queue
 */
function meter({ used, reserved, guaranteed, limit }) {
  const length = Math.max(used + reserved, guaranteed ?? 0, limit ?? 0) || 1;
  const owned = Math.min(used, guaranteed ?? 0) / length;
  return element("span", "meter", segment("room", 0, 1), segment("owned", 0, owned), segment("borrowed", owned, used / length),
    reserved ? segment("reserved", used / length, (used + reserved) / length) : "", guaranteed ? segment("tick", guaranteed / length, guaranteed / length) : "");
}
