import { choose, linkTo } from "./choices.js";
import { element, find } from "./dom.js";
import { askWhy } from "./feed.js";
import { sharesOf } from "./scene.js";
import { count, describeGPUs, idOf, nameOf, number } from "./words.js";

const mostLinks = 64;

/** The panel with a job's why, or with a node's work. */
export class Details {
  #panel = find("#details");
  /** What is open, as a job's id or a node's name. */
  #open = "";
  /** The job and the moment that were last asked about. Questions go one at a time. */
  #asked = "";
  #asking = false;
  /** @type {Scene | null} */
  #scene = null;
  /** @type {Element | null} */
  #opener = null;

  constructor() {
    const close = () => this.#open && choose({ job: "", node: "" });
    find("#close").addEventListener("click", close);
    document.addEventListener("keydown", (event) => event.key === "Escape" && close());
  }

  /** @param {Scene} scene */
  show(scene) {
    this.#scene = scene;
    const { job, node } = scene.choices;
    if ((job || node) !== this.#open) this.#switchTo(job || node, job ? nameOf(job) : `Node ${node}`);
    if (!this.#open) return;
    replace("#facts", job ? factsOfJob(scene.view, job) : factsOfNode(scene.view, node));
    void this.#ask();
  }

  /**
   * @param {string} subject
   * @param {string} title
   */
  #switchTo(subject, title) {
    if (!this.#open) this.#opener = document.activeElement;
    [this.#open, this.#asked, this.#panel.hidden] = [subject, "", !subject];
    find("#details-title").textContent = title;
    replace("#answer", []);
    const focused = subject ? this.#panel : this.#opener;
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }

  async #ask() {
    const job = this.#scene?.choices.job;
    const question = `${job} ${this.#scene?.view.now}`;
    if (!job || this.#asking || question === this.#asked) return;
    [this.#asking, this.#asked] = [true, question];
    const answer = await askWhy(job);
    this.#asking = false;
    if (job === this.#open) replace("#answer", typeof answer === "string" ? [element("p", "bad", answer)] : chainOf(answer));
    await this.#ask();
  }
}

/**
 * Leaves alone the parts that have not changed, with any focus or selected text in them.
 * @param {string} selector
 * @param {HTMLElement[]} parts
 */
function replace(selector, parts) {
  const place = find(selector);
  const old = [...place.children];
  if (old.length !== parts.length) return place.replaceChildren(...parts);
  parts.forEach((part, i) => part.isEqualNode(old[i]) || old[i].replaceWith(part));
}

/** @param {Answer} answer */
function chainOf({ headline, steps, remedies = [], hidden }) {
  const marks = { ok: ["good", "ok"], blocks: ["bad", "STOP"], note: ["", ""] };
  return [
    element("p", "headline", headline),
    element("dl", "", ...(steps ?? []).flatMap(({ verdict, topic, text }) =>
      [element("dt", "", element("span", marks[verdict][0], marks[verdict][1]), topic), element("dd", "", text)])),
    ...list("To start it", remedies),
    ...list("You may not list these, so this rests on what the scheduler last wrote", hidden ?? []),
  ];
}

/**
 * @param {string} heading
 * @param {(string | Node)[]} items
 */
const list = (heading, items) => items.length === 0 ? [] : [element("h3", "", heading), element("ul", "", ...items.map((item) => element("li", "", item)))];

/** @param {[string, string | undefined][]} facts */
const table = (facts) => element("dl", "", ...facts.flatMap(([name, value]) => value ? [element("dt", "", name), element("dd", "", value)] : []));

/**
 * @param {string} text
 * @param {Partial<Choices>} choices
 */
const link = (text, choices) => Object.assign(element("a", "", text), { href: linkTo({ job: "", node: "", ...choices }) });

/**
 * @param {View} view
 * @param {string} id
 */
function factsOfJob(view, id) {
  const job = view.jobs.find((job) => idOf(job) === id);
  if (!job) return [];
  const local = (/** @type {string | undefined} */ timestamp) => timestamp && new Date(timestamp).toLocaleString();
  const nodes = view.nodes.filter((node) => sharesOf(node).some((share) => share.job === id));
  const links = nodes.slice(0, mostLinks).map(({ name }) => link(name, { node: name }));
  return [
    element("h3", "", "About it"),
    table([
      ["Queue", job.queue], ["User", job.user], ["Priority", String(job.priority)], ["Place in line", job.place?.toString()],
      ["Running", job.bound ? `${count(job.bound, "pod")}, ${count(job.gpus, "GPU")}` : ""],
      ["Waiting", job.waiting ? `${count(job.waiting, "pod")}, ${count(job.waitingGPUs, "GPU")}` : ""],
      ["Started", local(job.started)], ["Limit ends", local(job.ends)], ["Expected start", local(job.expectedStart)],
    ]),
    element("h3", "", nodes.length > 0 ? "Nodes that it uses, holds or reserves" : ""),
    element("p", "links", ...links, nodes.length > mostLinks ? `and ${number(nodes.length - mostLinks)} more` : ""),
  ];
}

/**
 * @param {View} view
 * @param {string} name
 */
function factsOfNode(view, name) {
  const node = view.nodes.find((node) => node.name === name);
  if (!node) return [element("p", "bad", "There is no such node with GPUs.")];
  const links = (/** @type {Share[]} */ shares = []) => shares.map(({ job, gpus }) => element("span", "", link(nameOf(job), { job }), `, ${count(gpus, "GPU")}`));
  return [
    table([
      ...view.levels.map((level, i) => /** @type {[string, string | undefined]} */ ([level, node.path?.[i]])),
      ["Model", node.model], ["GPUs", describeGPUs(node.gpus)], ["Takes no pods", node.closed?.join(", ")],
      ["Stranded", node.gpus.stranded ? "Too little CPU or memory is left beside the idle GPUs." : ""],
    ]),
    ...list("Used by", links(node.used)), ...list("Held for", links(node.held)), ...list("Reserved for", links(node.reserved)),
  ];
}
