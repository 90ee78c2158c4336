const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

/** @param {number} value */
export const number = (value) => numbers.format(value);

/**
 * @param {number} amount
 * @param {string} noun
 */
export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

/**
 * Reads like 40s, 12m, 3h20m or 2d4h.
 * @param {number} milliseconds
 */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.round(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours === 0) return `${minutes}m`;
  if (hours < 48) return `${hours}h${minutes % 60 ? `${minutes % 60}m` : ""}`;
  return `${Math.floor(hours / 24)}d${hours % 24 ? `${hours % 24}h` : ""}`;
}

/**
 * The server's name for a job, in shares and in questions.
 * @param {Job} job
 */
export const idOf = (job) => `${job.namespace}/${job.kind}/${job.name}`;

/**
 * Reads like "vision/train".
 * @param {string} id
 */
export const nameOf = (id) => id.replace(/\/(gang|pod)\//, "/");

/** @param {GPUCounts} gpus */
export const allOf = (gpus) => gpus.used + gpus.held + gpus.reserved + gpus.free + gpus.stranded + gpus.unavailable + (gpus.unknown ?? 0);

/** @param {GPUCounts} gpus */
export function describeGPUs(gpus) {
  const states = /** @type {const} */ (["used", "held", "reserved", "free", "stranded", "unavailable", "unknown"]);
  return states.filter((state) => gpus[state]).map((state) => `${number(gpus[state] ?? 0)} ${state}`).join(", ");
}
