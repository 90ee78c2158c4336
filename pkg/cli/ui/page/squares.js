// Each GPU is a square. Its shape tells its state, and its colour the queue.

import { themeColour } from "./dom.js";

/**
 * @param {GPUNode} node
 * @param {number} columns a node with more GPUs is drawn to scale
 * @returns {Cell[]}
 */
export function cellsOf(node, columns) {
  const { gpus } = node;
  const cells = [
    ...inState("used", gpus.used, node.used), ...inState("held", gpus.held, node.held), ...inState("reserved", gpus.reserved, node.reserved),
    ...inState("free", gpus.free), ...inState("unknown", gpus.unknown ?? 0), ...inState("unusable", gpus.stranded + gpus.unavailable),
  ];
  return cells.length <= columns ? cells : Array.from({ length: columns }, (_, i) => cells[Math.floor((i + 0.5) * cells.length / columns)]);
}

/**
 * Gives each square to the job that has its middle, so jobs that share GPUs get squares in proportion.
 * @param {GPUState} state
 * @param {number} squares
 * @param {Share[]} shares
 */
function inState(state, squares, shares = []) {
  const total = shares.reduce((sum, share) => sum + share.gpus, 0);
  return Array.from({ length: squares }, (_, i) => {
    let middle = (i + 0.5) * total / squares;
    return { state, share: shares.find((share) => (middle -= share.gpus) < 0) };
  });
}

export class Painter {
  /**
   * Clears a canvas and gives it a size in CSS pixels.
   * @param {HTMLCanvasElement} canvas
   * @param {number} width
   * @param {number} height
   */
  constructor(canvas, width, height) {
    [canvas.width, canvas.height] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
    const context = canvas.getContext("2d");
    if (!context) throw new Error("This browser cannot draw on a canvas.");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.context = context;
    this.colours = { free: themeColour("free"), bad: themeColour("bad"), panel: themeColour("panel"), text: themeColour("text"), faint: themeColour("faint") };
  }

  /**
   * @param {GPUState} state
   * @param {string} colour
   * @param {number} x
   * @param {number} y
   * @param {number} size
   */
  square(state, colour, x, y, size) {
    const { context } = this;
    context.fillStyle = context.strokeStyle = state === "free" || state === "unknown" ? this.colours.free : state === "unusable" ? this.colours.bad : colour;
    if (state === "used" || state === "free") return context.fillRect(x, y, size, size);
    const line = context.lineWidth = size >= 9 ? 2 : 1;
    if (state === "unusable") {
      context.beginPath();
      for (const [from, to] of [[line, size - line], [size - line, line]]) {
        context.moveTo(x + from, y + line);
        context.lineTo(x + to, y + size - line);
      }
      return context.stroke();
    }
    context.strokeRect(x + line / 2, y + line / 2, size - line, size - line);
    if (state === "held") context.fillRect(x, y + size / 2, size, size / 2);
  }

  /**
   * Cuts a label from the front if it is too long, since domains differ at the ends of their names.
   * @param {MapLayout["labels"][number]} label
   */
  label({ x, y, width, height, text, major }) {
    const { context } = this;
    context.font = `${major ? "600 " : ""}11px system-ui, sans-serif`;
    context.fillStyle = major ? this.colours.text : this.colours.faint;
    context.textBaseline = "middle";
    let shown = text;
    for (let cut = 2; cut < text.length && context.measureText(shown).width > width; cut++) shown = `…${text.slice(cut)}`;
    context.fillText(shown, x, y + height / 2);
  }
}
