// Elements are made only here, and strings go into them only as text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} selector
 * @param {new () => Kind} kind
 */
export function findAs(selector, kind) {
  const found = document.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`The page has no ${selector}.`);
  return found;
}

/** @param {string} selector */
export const find = (selector) => findAs(selector, HTMLElement);

/**
 * Shows a text, or hides its place if it is empty. The same text is left alone, so a screen reader does not repeat it.
 * @param {string} selector
 * @param {string} text
 */
export function say(selector, text) {
  const place = find(selector);
  if (place.textContent !== text) place.textContent = text;
  place.hidden = !text;
}

/**
 * A part of a bar, between two fractions of its length. It is cut off at the bar's ends.
 * @param {string} className
 * @param {number} from
 * @param {number} to
 */
export function segment(className, from, to) {
  const made = element("span", className);
  made.hidden = !(from <= to && from <= 1 && to >= 0);
  made.style.left = `${100 * Math.max(0, from)}%`;
  made.style.width = `${100 * (Math.min(1, to) - Math.max(0, from))}%`;
  return made;
}

/**
 * The colour that a variable of the style sheet has in the present theme.
 * @param {string} name
 */
export function themeColour(name) {
  const probe = document.body.appendChild(element("span", ""));
  probe.style.color = `var(--${name})`;
  const colour = getComputedStyle(probe).color;
  probe.remove();
  return colour;
}
