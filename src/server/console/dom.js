// The parts that every view is built from. A string always becomes a text node, never markup.

import { Problem } from "./api.js";

/**
 * @typedef {Node | string | false | null | undefined} Child All but nodes and text are left out.
 * @typedef {Record<string, string | number | boolean | undefined>} Attributes
 */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
  return element;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 */
export function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return fill(assign(document.createElement(tag), attributes), ...children);
}

/** Some browsers send what is typed to a spelling service, or keep it to suggest later. */
const PRIVATE = { spellcheck: "false", autocomplete: "off", autocapitalize: "off" };

/** @param {Attributes} [attributes] */
export const input = (attributes) => el("input", { ...PRIVATE, ...attributes });

/** @param {Attributes} [attributes] */
export const textarea = (attributes) => el("textarea", { ...PRIVATE, ...attributes });

/** @param {[value: string, label: string][]} choices */
export const options = (choices) => choices.map(([value, label]) => el("option", { value }, label));

/** @param {Child[]} children */
export const note = (...children) => el("p", { class: "note" }, ...children);

/** @param {string} text */
export const code = (text) => el("code", {}, text);

/** @param {string} text */
export const codeBlock = (text) => el("pre", {}, code(text));

/** @param {string} label */
export const submitButton = (label) => el("button", { type: "submit", class: "primary" }, label);

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return el("section", { class: "card" }, el("h2", {}, title), ...children);
}

let fieldCount = 0;

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  const id = `field-${++fieldCount}`;
  return el(
    "div",
    { class: "field" },
    el("label", { for: id }, label),
    assign(control, { id, "aria-describedby": hint && `${id}-hint` }),
    hint && el("small", { id: `${id}-hint` }, hint),
  );
}

/** @param {[term: string, value: string][]} pairs */
export function figures(pairs) {
  const entries = pairs.map(([term, value]) =>
    el("div", {}, el("dt", {}, term), el("dd", {}, value)),
  );
  return el("dl", { class: "figures" }, ...entries);
}

/**
 * @param {string} label
 * @param {string[]} columns
 * @param {Child[][]} rows
 */
export function table(label, columns, rows) {
  const head = el("tr", {}, ...columns.map((name) => el("th", { scope: "col" }, name)));
  const body = rows.map((row) => el("tr", {}, ...row.map((cell) => el("td", {}, cell))));
  return el(
    "div",
    { class: "table", role: "group", "aria-label": label, tabindex: 0 },
    el("table", {}, el("thead", {}, head), el("tbody", {}, ...body)),
  );
}

/** @param {unknown} error */
export function errorBox(error) {
  return el(
    "div",
    { class: "error", role: "alert" },
    el("p", {}, error instanceof Error ? error.message : String(error)),
    error instanceof Problem &&
      el("small", {}, `The server answered ${error.status} ${error.code}.`),
  );
}

/**
 * Replaces the error below a form, or with none clears it.
 * @param {HTMLFormElement} element
 * @param {unknown} [error]
 */
export function setError(element, error) {
  element.querySelector(".error")?.remove();
  if (error) element.append(errorBox(error));
}

/**
 * A form that runs `action` one submission at a time, and shows below itself what that throws.
 * @param {() => Promise<void>} action
 * @param {Child[]} children
 */
export function form(action, ...children) {
  const element = el("form", {}, ...children);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.classList.contains("busy")) return;
    element.classList.add("busy");
    setError(element);
    await action().catch((error) => setError(element, error));
    element.classList.remove("busy");
  });
  return element;
}

/**
 * @param {string} label
 * @param {string} hint
 * @param {(key: string) => Promise<void>} use
 */
export function keyForm(label, hint, use) {
  const key = input({ type: "password", required: true });
  const kept = "It stays in this tab's memory, until you reload or close it.";
  const fields = [field(label, key, `${hint} ${kept}`), submitButton("Use this key")];
  return form(() => use(key.value.trim()), ...fields);
}

/**
 * To four digits. A bound is rounded away from what it promises.
 * @param {number} value
 * @param {"ceil" | "floor" | "halfExpand"} [roundingMode]
 */
export function number(value, roundingMode = "halfExpand") {
  const notation = value !== 0 && Math.abs(value) < 1e-4 ? "scientific" : "standard";
  const format = { maximumSignificantDigits: 4, roundingMode };
  return value.toLocaleString("en", { ...format, notation }).toLowerCase();
}

/** @param {number} share */
export function percent(share) {
  return share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
