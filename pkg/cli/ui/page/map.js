import { choose } from "./choices.js";
import { element, find, findAs, say } from "./dom.js";
import { layOut } from "./layout.js";
import { findsNode, sharesOf } from "./scene.js";
import { cellsOf, Painter } from "./squares.js";
import { allOf, count, describeGPUs, nameOf, number } from "./words.js";

const dimmed = 0.16;

/** The map of GPUs. Its canvas is as tall as its window, and has only the nodes that are in sight. */
export class GPUMap {
  #window = find("#map");
  #sheet = find("#map-sheet");
  #canvas = findAs("#map-canvas", HTMLCanvasElement);
  /** @type {Scene | null} */
  #scene = null;
  #layout = layOut([], 0, 0);
  /** The node under the pointer or the keyboard's cursor, or -1. */
  #cursor = -1;

  constructor() {
    new ResizeObserver(() => requestAnimationFrame(() => this.#scene && this.show(this.#scene))).observe(find("#gpus"));
    this.#window.addEventListener("scroll", () => this.#paint());
    this.#window.addEventListener("pointermove", (event) => this.#point(this.#hit(event).at));
    this.#window.addEventListener("pointerleave", () => this.#point(-1));
    this.#window.addEventListener("blur", () => this.#point(-1));
    this.#window.addEventListener("keydown", (event) => this.#press(event));
    this.#window.addEventListener("focus", () => this.#cursor < 0 && this.#window.matches(":focus-visible") && this.#move(0));
    this.#window.addEventListener("click", (event) => {
      const { node, cell } = this.#hit(event);
      if (node) choose(cell?.share ? { job: cell.share.job, node: "" } : { job: "", node: node.name });
    });
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    const { view } = scene;
    const why = view.hidden.includes("nodes") ? "You may not list nodes. The ClusterRole muster-viewer allows it." : "No node has GPUs.";
    say("#no-nodes", view.nodes.length > 0 ? "" : why);
    say("#levels", view.levels.length > 0 ? `by ${view.levels.join(" and ")}, coloured by queue` : "coloured by queue");
    this.#window.hidden = find("#legend").hidden = find("#map-caption").hidden = view.nodes.length === 0;
    this.#layout = layOut(view.nodes, this.#window.clientWidth, this.#tallest());
    this.#sheet.style.height = `${this.#layout.height}px`;
    this.#paint();
    this.#point(this.#cursor);
    showLegend(view);
  }

  #tallest() {
    return parseFloat(getComputedStyle(this.#window).maxHeight);
  }

  #paint() {
    if (!this.#scene) return;
    const scene = this.#scene;
    const { pitch, columns, nodes, panels, labels } = this.#layout;
    const [top, height] = [this.#window.scrollTop, Math.min(this.#layout.height, this.#tallest())];
    const inSight = (/** @type {Box} */ box) => box.y + box.height >= top && box.y <= top + height;
    this.#canvas.style.height = `${height}px`;
    const painter = new Painter(this.#canvas, this.#window.clientWidth, height);
    const { context } = painter;
    context.translate(0, -top);
    context.fillStyle = painter.colours.panel;
    for (const panel of panels.filter(inSight)) context.fillRect(panel.x, panel.y, panel.width, panel.height);
    for (const label of labels.filter(inSight)) painter.label(label);
    const isLit = lighting(scene);
    scene.view.nodes.forEach((node, at) => {
      if (!inSight(nodes[at])) return;
      cellsOf(node, columns).forEach((cell, column) => {
        context.globalAlpha = isLit(node, cell) ? 1 : dimmed;
        painter.square(cell.state, scene.colourOf(cell.share?.queue), nodes[at].x + column * pitch, nodes[at].y, pitch - (pitch >= 12 ? 2 : 1));
      });
    });
  }

  /** @param {MouseEvent} event */
  #hit(event) {
    const corner = this.#sheet.getBoundingClientRect();
    const [x, y] = [event.clientX - corner.x, event.clientY - corner.y];
    const { nodes, columns, pitch } = this.#layout;
    const at = nodes.findIndex((box) => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + box.height);
    const node = this.#scene?.view.nodes[at];
    return { at, node, cell: node && cellsOf(node, columns).at(Math.floor((x - nodes[at].x) / pitch)) };
  }

  /** @param {number} at */
  #point(at) {
    const [outline, box, view] = [find("#map-cursor"), this.#layout.nodes.at(at), this.#scene?.view];
    const node = view?.nodes[at];
    this.#cursor = node ? at : -1;
    outline.hidden = !node;
    if (box) Object.assign(outline.style, { left: `${box.x - 1}px`, top: `${box.y - 1}px`, width: `${box.width}px`, height: `${box.height}px` });
    // Only what the user points at is read aloud.
    find("#map-caption").ariaLive = node ? "polite" : "off";
    if (view?.nodes.length) say("#map-caption", node ? describeNode(node) : describeModels(view));
  }

  /** @param {number} at */
  #move(at) {
    this.#point(at);
    find("#map-cursor").scrollIntoView({ block: "nearest" });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { nodes } = this.#layout;
    const at = Math.max(0, this.#cursor);
    const beside = (/** @type {Box} */ box) => box.y === nodes[at].y;
    /** @type {Partial<Record<string, () => number>>} */
    const moves = {
      ArrowDown: () => at + 1, ArrowUp: () => at - 1, Home: () => 0, End: () => nodes.length - 1,
      ArrowRight: () => nodes.findIndex((box, i) => i > at && (beside(box) || box.x < nodes[at].x)),
      ArrowLeft: () => nodes.findLastIndex((box, i) => i < at && (beside(box) || box.x > nodes[at].x)),
    };
    const to = moves[event.key]?.();
    if (event.key === "Enter") choose({ job: "", node: this.#scene?.view.nodes[at].name });
    else if (to === undefined) return;
    else if (nodes[to]) this.#move(to);
    event.preventDefault();
  }
}

/**
 * What is open stands out, or else what passes the filters.
 * @param {Scene} scene
 * @returns {(node: GPUNode, cell: Cell) => boolean}
 */
function lighting({ view, choices, passing, words }) {
  if (choices.job && view.nodes.some((node) => sharesOf(node).some((share) => share.job === choices.job))) return (_, cell) => cell.share?.job === choices.job;
  if (choices.node) return (node) => node.name === choices.node;
  if (!passing) return () => true;
  const found = new Set(view.nodes.filter((node) => findsNode(words, node)));
  return (node, cell) => (found.size === 0 || found.has(node)) && (cell.share ? passing.has(cell.share.job) : found.size > 0);
}

/** @param {GPUNode} node */
function describeNode(node) {
  const jobs = [...new Set(sharesOf(node).map((share) => nameOf(share.job)))];
  return [[...node.path ?? [], node.name].filter(Boolean).join(" / "), node.model, ...node.closed ?? [], describeGPUs(node.gpus), jobs.join(", ")].filter(Boolean).join(" · ");
}

/** @param {View} view */
function describeModels({ models, total }) {
  const free = (/** @type {GPUCounts} */ gpus) => total.unknown ? "" : `, ${number(gpus.free)} free`;
  return models.map(({ name, gpus }) => `${name || "Unknown model"}: ${count(allOf(gpus), "GPU")}${free(gpus)}`).join(" · ");
}

/** @param {View} view */
function showLegend(view) {
  /** @type {GPUState[]} */
  const states = ["used", "held", "reserved", view.namespace ? "unknown" : "free", "unusable"];
  find("#legend").replaceChildren(...states.map((state) => {
    const [sample, size] = [element("canvas", ""), 12];
    const painter = new Painter(sample, size, size);
    painter.square(state, painter.colours.faint, 0, 0, size);
    return element("li", "", sample, state);
  }));
}
