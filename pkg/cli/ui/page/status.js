import { element, find, say } from "./dom.js";
import { allOf, number } from "./words.js";

/**
 * Says whether the page is live, and what is wrong if not.
 * @param {Update | null} update
 * @param {View | undefined} last the last view that arrived
 */
export function showConnection(update, last) {
  const live = Boolean(update?.view);
  say("#connection", live ? "Live" : update?.forbidden ? "Forbidden" : "Disconnected");
  find("#connection").className = live ? "good" : "bad";
  say("#problem", live ? "" : `${describeProblem(update)} ${last ? `This is the cluster as of ${new Date(last.now).toLocaleTimeString()}. ` : ""}The page keeps trying.`);
  find("#loading").hidden = true;
  find("main").hidden = !last;
  find("main").classList.toggle("stale", !live);
  if (update) {
    say("#context", update.context);
    document.title = update.context ? `${update.context} · muster` : "muster";
  }
}

/** @param {Update | null} update */
function describeProblem(update) {
  if (!update) return "The program that serves this page does not answer. If it has stopped, start it again.";
  if (update.forbidden) return `The API server refuses you: ${update.problem}. You need to be logged in, and to list the pods of one namespace, which -n chooses.`;
  return `The cluster cannot be read: ${update.problem}.`;
}

/** @param {View} view */
export function showTotals({ total, jobs, namespace, hidden }) {
  const running = jobs.filter((job) => job.state === "Placed").length;
  /** @type {[string, number][]} */
  const ofGPUs = [
    ["GPUs", allOf(total)], ["Used", total.used], ["Held", total.held], ["Reserved", total.reserved],
    namespace ? ["Unknown", total.unknown ?? 0] : ["Free", total.free], ["Unusable", total.stranded + total.unavailable],
  ];
  /** @type {[string, number][]} */
  const ofJobs = [["Running jobs", running], ["Waiting jobs", jobs.length - running]];
  find("#totals").replaceChildren(...[...hidden.includes("nodes") ? [] : ofGPUs, ...ofJobs].map(([name, value]) =>
    element("div", "", element("dt", "", name), element("dd", "", number(value)))));
  const own = namespace ? ` The page has only the jobs of namespace ${namespace}, and cannot tell whether other GPUs are used or free.` : "";
  say("#rights", hidden.length > 0 ? `You may not list ${hidden.join(", ")}.${own}` : "");
}
