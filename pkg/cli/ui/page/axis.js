import { element, segment } from "./dom.js";
import { duration } from "./words.js";

const hour = 3_600_000;
const spans = [1, 3, 6, 12, 24, 72, 168].map((hours) => hours * hour);
// The axis has six steps, and two of them lie in the past.
const steps = 6;
const pastSteps = 2;

/** @param {string | undefined} timestamp NaN stands for none, and hides any bar that it is an end of. */
export const timeOf = (timestamp) => Date.parse(timestamp ?? "");

/** The time axis, and the bars of jobs on it. */
export class Axis {
  /** @param {Scene} scene */
  constructor({ view, choices, jobs }) {
    this.now = timeOf(view.now);
    const ahead = jobs.map((job) => timeOf(job.expectedStart ?? job.ends) - this.now).filter((time) => time > 0).sort((a, b) => a - b);
    // A few very long jobs would make all the others tiny. The margin shows a part of what starts last.
    const most = 1.1 * (ahead[Math.floor(0.8 * ahead.length)] ?? 0) * steps / (steps - pastSteps);
    this.span = spans.find((span) => span === Number(choices.span) * hour) ?? spans.find((span) => span >= most) ?? Math.max(...spans);
  }

  ticks() {
    return Array.from({ length: steps - 1 }, (_, i) => {
      const offset = (i + 1 - pastSteps) * this.span / steps;
      const tick = element("span", "", offset === 0 ? "now" : `${offset < 0 ? "−" : "+"}${duration(Math.abs(offset))}`);
      tick.style.left = `${100 * (i + 1) / steps}%`;
      return tick;
    });
  }

  /** @param {Job} job */
  track(job) {
    const { now } = this;
    const [ends, expected] = [timeOf(job.ends), timeOf(job.expectedStart)];
    /** @type {[string, number, number][]} */
    const bars = [
      ["waited", timeOf(job.waitingSince), now], ["until", now, expected], ["expected", expected, expected + 1000 * (job.timeLimitSeconds ?? 0)],
      ["run", timeOf(job.started), now], ["allowed", now, ends], ["overrun", ends, now], ["now", now, now],
    ];
    const place = (/** @type {number} */ time) => (time - now) / this.span + pastSteps / steps;
    return element("span", "track", ...bars.map(([kind, from, to]) => segment(kind, place(from), place(to))).filter((bar) => !bar.hidden));
  }
}
