import { idOf } from "./words.js";

// These stay apart in both themes. Red is left for what is wrong.
const palette = ["#3d7dd8", "#e8892b", "#2fa37c", "#a06cd5", "#d4b02a", "#e06aa5", "#35aec4", "#8a9a3b", "#a9745a", "#6a6fdc"];
const noQueue = "#808a9a";
const goldenAngle = 137.5;

/**
 * Applies the filters.
 * @param {View} view
 * @param {Choices} choices
 * @returns {Scene}
 */
export function sceneOf(view, choices) {
  const words = choices.search.toLowerCase().split(/\s+/).filter(Boolean);
  const queues = withQueuesBelow(view.queues, choices.queue);
  const onFoundNodes = new Set(view.nodes.filter((node) => findsNode(words, node)).flatMap(sharesOf).map((share) => share.job));
  const jobs = view.jobs.filter((job) =>
    (!choices.queue || queues.has(job.queue ?? "")) &&
    (choices.show !== "waiting" || job.waiting > 0 || job.state !== "Placed") &&
    (choices.show !== "running" || job.bound > 0) &&
    (words.length === 0 || onFoundNodes.has(idOf(job)) ||
      finds(words, `${job.namespace}/${job.name} ${job.kind}/${job.name} ${job.queue ?? ""} ${job.user ?? ""} ${job.status}`)));
  const filtered = words.length > 0 || choices.queue || choices.show;
  return { view, choices, words, jobs, passing: filtered ? new Set(jobs.map(idOf)) : null, colourOf: colours(view.queues) };
}

/** @param {GPUNode} node */
export const sharesOf = (node) => [...node.used ?? [], ...node.held ?? [], ...node.reserved ?? []];

/**
 * @param {string[]} words
 * @param {GPUNode} node
 */
export const findsNode = (words, node) => words.length > 0 && finds(words, [node.name, node.model, ...node.path ?? [], ...node.closed ?? []].join(" "));

/**
 * @param {string[]} words
 * @param {string} text
 */
function finds(words, text) {
  const lower = text.toLowerCase();
  return words.every((word) => lower.includes(word));
}

/**
 * @param {Queue[]} queues each before those below it
 * @param {string} name
 */
function withQueuesBelow(queues, name) {
  const names = new Set([name]);
  const at = queues.findIndex((queue) => queue.name === name);
  for (let i = at + 1; at >= 0 && i < queues.length && queues[i].depth > queues[at].depth; i++) names.add(queues[i].name);
  return names;
}

/**
 * @param {Queue[]} queues
 * @param {number} at
 */
export const isLeaf = (queues, at) => !(queues[at + 1]?.depth > queues[at].depth);

/**
 * Leaves come first in the palette, since they have most of the work.
 * @param {Queue[]} queues
 * @returns {Scene["colourOf"]}
 */
function colours(queues) {
  const ordered = [...queues.filter((_, at) => isLeaf(queues, at)), ...queues.filter((_, at) => !isLeaf(queues, at))];
  const byName = new Map(ordered.map((queue, i) => [queue.name, palette[i] ?? `hsl(${(i * goldenAngle) % 360} 50% 55%)`]));
  return (queue) => byName.get(queue ?? "") ?? noQueue;
}
