const retryAfter = 2000;
// The server answers within 25 s, with or without news.
const patience = 40_000;

/**
 * Passes on each update, or null when the program that serves the page cannot be reached. It rests while the tab is hidden.
 * @param {(update: Update | null) => void} show
 */
export async function follow(show) {
  for (let version = ""; ;) {
    while (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    /** @type {Update | null} */
    let update = null;
    try {
      const response = await fetch(`api/update?after=${version}`, { signal: AbortSignal.timeout(patience) });
      if (response.status === 204) continue;
      update = await response.json();
    } catch {
      // The null says so.
    }
    version = update?.version ?? "";
    show(update);
    if (!update) await new Promise((wake) => setTimeout(wake, retryAfter));
  }
}

/**
 * Returns the answer, or why there is none.
 * @param {string} job
 * @returns {Promise<Answer | string>}
 */
export async function askWhy(job) {
  try {
    const response = await fetch(`api/why?${new URLSearchParams({ job })}`, { signal: AbortSignal.timeout(patience) });
    return await (response.ok ? response.json() : response.text());
  } catch {
    return "The program that serves this page does not answer.";
  }
}
