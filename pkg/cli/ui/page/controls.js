import { choose } from "./choices.js";
import { find, findAs } from "./dom.js";

const search = findAs("#search", HTMLInputElement);
const menus = /** @type {const} */ (["queue", "show", "span"]).map((name) => ({ name, menu: findAs(`#${name}`, HTMLSelectElement) }));

/** @param {() => void} repaint is called when the theme changes */
export function startControls(repaint) {
  search.addEventListener("input", () => choose({ search: search.value }));
  for (const { name, menu } of menus) menu.addEventListener("change", () => choose({ [name]: menu.value }));
  find("#clear").addEventListener("click", () => {
    choose({ search: "", queue: "", show: "" });
    search.focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  startTheme(repaint);
}

/** @param {Scene} scene */
export function showControls({ view, choices, passing }) {
  const queues = findAs("#queue", HTMLSelectElement);
  const names = [...new Set(["", ...view.queues.map((queue) => queue.name), choices.queue])];
  // New options would close the menu under the user's hand.
  if (String(names) !== String([...queues.options].map((option) => option.value)) || queues.length === 0) {
    queues.replaceChildren(...names.map((name) => new Option(name || "All queues", name)));
  }
  for (const [control, value] of [/** @type {const} */ ([search, choices.search]), ...menus.map(({ name, menu }) => /** @type {const} */ ([menu, choices[name]]))]) {
    if (control.value !== value) control.value = value;
  }
  find("#clear").hidden = !passing;
}

/**
 * The theme is the system's until the user asks for the other.
 * @param {() => void} repaint
 */
function startTheme(repaint) {
  const [system, button] = [matchMedia("(prefers-color-scheme: dark)"), find("#theme")];
  const ofSystem = () => system.matches ? "dark" : "light";
  const other = () => document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  const apply = () => {
    document.documentElement.dataset.theme = localStorage.getItem("theme") ?? ofSystem();
    button.textContent = other() === "dark" ? "Dark theme" : "Light theme";
    repaint();
  };
  system.addEventListener("change", apply);
  button.addEventListener("click", () => {
    if (other() === ofSystem()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", other());
    apply();
  });
  apply();
}
