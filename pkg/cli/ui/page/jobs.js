import { Axis, timeOf } from "./axis.js";
import { choose } from "./choices.js";
import { element, find, say } from "./dom.js";
import { count, duration, idOf, number } from "./words.js";

/** The line, and then what runs. Only the rows that are in sight exist. */
export class JobList {
  #window = find("#jobs");
  #rows = find("#job-rows");
  /** @type {{scene: Scene, axis: Axis} | null} */
  #shown = null;
  /** @type {Job[]} */
  #jobs = [];
  /** The row that the keyboard is on. */
  #active = 0;

  constructor() {
    new ResizeObserver(() => requestAnimationFrame(() => this.#paint())).observe(this.#window);
    this.#window.addEventListener("scroll", () => this.#paint());
    this.#window.addEventListener("keydown", (event) => this.#press(event));
    this.#rows.addEventListener("click", (event) => this.#open(Math.floor((event.clientY - this.#rows.getBoundingClientRect().y) / this.#rowHeight())));
  }

  /** @param {Scene} scene */
  show(scene) {
    const { jobs, view, passing } = scene;
    const before = this.#shown?.scene.choices;
    if (/** @type {const} */ (["search", "queue", "show"]).some((filter) => before?.[filter] !== scene.choices[filter])) this.#window.scrollTop = this.#active = 0;
    this.#shown = { scene, axis: new Axis(scene) };
    // Updates move rows, and the keyboard stays with its job.
    const active = this.#active > 0 && idOf(this.#jobs[this.#active]);
    this.#jobs = [...jobs.filter((job) => job.state !== "Placed"), ...jobs.filter((job) => job.state === "Placed")];
    this.#active = active ? Math.max(0, this.#jobs.findIndex((job) => idOf(job) === active)) : 0;
    const nothing = view.noPods ? `You may not list the pods of namespace ${view.namespace}. Start the page with -n and a namespace of your own.` :
      `No gang or GPU pod runs or waits${view.namespace ? ` in namespace ${view.namespace}` : ""}.`;
    say("#no-jobs", jobs.length > 0 ? "" : view.jobs.length > 0 ? "No job passes the filters." : nothing);
    say("#job-count", `${passing ? `${number(jobs.length)} of ` : ""}${count(view.jobs.length, "job")}, the line first`);
    this.#window.hidden = find("#jobs-head").hidden = jobs.length === 0;
    find("#axis").replaceChildren(...this.#shown.axis.ticks());
    this.#paint();
  }

  #rowHeight() {
    return parseFloat(getComputedStyle(this.#window).getPropertyValue("--row"));
  }

  #paint() {
    if (!this.#shown) return;
    const [{ scene, axis }, height, active] = [this.#shown, this.#rowHeight(), this.#active];
    this.#rows.style.height = `${this.#jobs.length * height}px`;
    // Spare rows on both sides cover a scroll until the next paint.
    const [spare, inSight] = [6, Math.ceil(this.#window.clientHeight / height)];
    const first = Math.max(0, Math.floor(this.#window.scrollTop / height) - spare);
    this.#rows.replaceChildren(...this.#jobs.slice(first, first + inSight + 2 * spare).map((job, i) => {
      const [row, at] = [rowOf(job, scene, axis), first + i];
      row.style.top = `${at * height}px`;
      row.classList.toggle("active", at === active);
      return Object.assign(row, { id: `job-${at}`, ariaPosInSet: String(at + 1), ariaSetSize: String(this.#jobs.length) });
    }));
    this.#window.setAttribute("aria-activedescendant", `job-${active}`);
  }

  /** @param {number} at */
  #open(at) {
    if (!this.#jobs[at]) return;
    this.#active = at;
    choose({ job: idOf(this.#jobs[at]), node: "" });
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const [at, height, { clientHeight, scrollTop }] = [this.#active, this.#rowHeight(), this.#window];
    const page = Math.floor(clientHeight / height);
    /** @type {Partial<Record<string, number>>} */
    const moves = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: Infinity, Enter: at };
    const wanted = moves[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    const to = Math.max(0, Math.min(this.#jobs.length - 1, wanted));
    this.#active = to;
    this.#window.scrollTop = Math.min(to * height, Math.max(scrollTop, (to + 1) * height - clientHeight));
    this.#paint();
    if (event.key === "Enter") this.#open(to);
  }
}

/**
 * @param {Job} job
 * @param {Scene} scene
 * @param {Axis} axis
 */
function rowOf(job, { choices, colourOf }, axis) {
  const row = element("div", "job",
    element("span", "", element("span", "faint", `${job.namespace}/`), job.name),
    element("span", "", element("span", "swatch"), job.queue ?? "no queue", job.user ? element("span", "faint", ` ${job.user}`) : ""),
    element("span", "", job.gpus && job.waitingGPUs ? `${number(job.gpus)}+${number(job.waitingGPUs)}` : number(job.gpus + job.waitingGPUs)),
    element("span", job.state === "Placed" ? "good" : "warn", job.status),
    element("span", "faint", describeTimes(job, axis.now)),
    axis.track(job));
  row.style.setProperty("--colour", colourOf(job.queue));
  return Object.assign(row, { role: "option", ariaSelected: String(choices.job === idOf(job)) });
}

/**
 * @param {Job} job
 * @param {number} now
 */
function describeTimes(job, now) {
  if (job.started) {
    const left = timeOf(job.ends) - now;
    return `ran ${duration(now - timeOf(job.started))}${!job.ends ? "" : left > 0 ? `, ${duration(left)} left` : ", past its limit"}`;
  }
  const wait = timeOf(job.expectedStart) - now;
  const start = !job.expectedStart ? "" : wait > 0 ? `, starts in ${duration(wait)}` : ", is due";
  return job.waitingSince ? `waited ${duration(now - timeOf(job.waitingSince))}${start}` : "starting";
}
