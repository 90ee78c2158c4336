// The user's choices live in the address, so a link shows another user the same.

/** @returns {Choices} */
export function readChoices() {
  const given = new URLSearchParams(location.hash.slice(1));
  /** @param {keyof Choices} name */
  const get = (name) => given.get(name) ?? "";
  return { search: get("search"), queue: get("queue"), show: get("show"), span: get("span"), job: get("job"), node: get("node") };
}

/** @param {Partial<Choices>} changes */
export function linkTo(changes) {
  const chosen = Object.entries({ ...readChoices(), ...changes }).filter(([, value]) => value);
  return `#${String(new URLSearchParams(chosen)).replaceAll("%2F", "/")}`;
}

/**
 * Typing makes no entries in the history.
 * @param {Partial<Choices>} changes
 */
export function choose(changes) {
  if ("search" in changes) location.replace(linkTo(changes));
  else location.assign(linkTo(changes));
}
