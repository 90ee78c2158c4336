// A node is a row of squares. The nodes of a narrow domain, such as a rack, are stacked, and a wide domain is a panel of stacks.

import { allOf } from "./words.js";

const pitches = [18, 16, 14, 12, 10, 8, 6, 5, 4];
const tallestStack = 8;
const mostColumns = 16;
const labelHeight = 16;

/**
 * Takes the largest squares with which the map fits, or else the smallest.
 * @param {GPUNode[]} nodes in the order of their domains
 * @param {number} width
 * @param {number} height
 */
export function layOut(nodes, width, height) {
  const columns = Math.min(mostColumns, nodes.reduce((most, node) => Math.max(most, allOf(node.gpus)), 1));
  let depth = nodes[0]?.path?.length ?? 0;
  // A level with a domain for nearly every node groups nothing.
  while (depth > 1 && split(nodes, depth).length > nodes.length / 1.5) depth--;
  const panels = split(nodes, 1).map((panel) => split(panel, depth).flatMap(stacksOf));
  const least = (/** @type {number} */ pitch) => nodes.length * columns * pitch * pitch;
  for (const pitch of pitches.filter((pitch) => least(pitch) <= width * height && pitch * (columns + 1) <= width)) {
    const layout = place(panels, depth, pitch, columns, width);
    if (layout.height <= height) return layout;
  }
  return place(panels, depth, Math.min(...pitches), columns, width);
}

/**
 * Splits nodes where the first values of their paths change.
 * @param {GPUNode[]} nodes
 * @param {number} depth
 */
function split(nodes, depth) {
  /** @type {GPUNode[][]} */
  const domains = [];
  nodes.forEach((node, i) => {
    if (i === 0 || node.path?.some((value, level) => level < depth && value !== nodes[i - 1].path?.[level])) domains.push([]);
    domains[domains.length - 1].push(node);
  });
  return domains;
}

/** @param {GPUNode[]} domain */
const stacksOf = (domain) => Array.from({ length: Math.ceil(domain.length / tallestStack) }, (_, i) => domain.slice(i * tallestStack, (i + 1) * tallestStack));

/**
 * @param {GPUNode[][][]} panels
 * @param {number} depth
 * @param {number} pitch
 * @param {number} columns
 * @param {number} width
 */
function place(panels, depth, pitch, columns, width) {
  /** @type {MapLayout} */
  const layout = { pitch, columns, height: 0, nodes: [], panels: [], labels: [] };
  const gap = Math.ceil(pitch / 2) + 1;
  const step = columns * pitch + gap;
  const perRow = Math.max(1, Math.floor((width - gap) / step));
  const namesStacks = depth > 1 && pitch >= 8;
  const top = depth === 0 ? gap : labelHeight * (namesStacks ? 2 : 1) + 2;
  let x = 0;
  let y = 0;
  for (const panel of panels) {
    for (let first = 0; first < panel.length; first += perRow) {
      const stacks = panel.slice(first, first + perRow);
      const size = { width: stacks.length * step + gap, height: top + Math.max(...stacks.map((stack) => stack.length)) * pitch + gap };
      if (x > 0 && x + size.width > width) [x, y] = [0, layout.height + gap];
      layout.panels.push({ x, y, ...size });
      if (depth > 0) layout.labels.push({ x: x + gap, y: y + 2, width: size.width - 2 * gap, height: labelHeight, text: stacks[0][0].path?.[0] || "no domain", major: true });
      stacks.forEach((stack, i) => {
        const left = x + gap + i * step;
        if (namesStacks) layout.labels.push({ x: left, y: y + labelHeight + 1, width: step - gap, height: labelHeight, text: stack[0].path?.[depth - 1] ?? "", major: false });
        layout.nodes.push(...stack.map((_, row) => ({ x: left, y: y + top + row * pitch, width: step - gap, height: pitch })));
      });
      x += size.width + gap;
      layout.height = Math.max(layout.height, y + size.height);
    }
  }
  return layout;
}
