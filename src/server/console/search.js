// The query box of a collection, and its hits.

import { parseJson, requestOf } from "./api.js";
import {
  card,
  code,
  counted,
  el,
  field,
  fill,
  form,
  input,
  note,
  number,
  options,
  submitButton,
  table,
  textarea,
} from "./dom.js";

/**
 * @import { Collection } from "./api.js"
 * @typedef {{label: string, element: HTMLElement, read: () => object}} Subject What to search with.
 * @typedef {{id: string, score?: number, payload?: object}} Hit
 */

/**
 * @param {string} text
 * @param {string} what
 */
function json(text, what) {
  try {
    return parseJson(text);
  } catch (error) {
    throw new Error(`${what} is not JSON: ${/** @type {Error} */ (error).message}`);
  }
}

/** @param {string} text */
function vector(text) {
  const words = text.split(/[\s,[\]]+/).filter(Boolean);
  return words.map((word, at) => {
    if (Number.isFinite(Number(word))) return Number(word);
    throw new Error(`Coordinate ${at + 1} of the vector is not a number.`);
  });
}

/** @param {string} text */
function set(text) {
  return /^\s*\[/.test(text) ? json(text, "The set") : text.split("\n").filter(Boolean);
}

/**
 * @param {string} label
 * @param {string | undefined} hint
 * @param {(text: string) => object} parse
 * @returns {Subject}
 */
function box(label, hint, parse) {
  const control = textarea({ rows: 3, required: true });
  return { label, element: field(label, control, hint), read: () => parse(control.value) };
}

/**
 * @param {Collection} collection
 * @returns {Subject}
 */
function byContent({ kind, dim, fields = [], sketched_by }) {
  // The server must never see this collection's records, so there is no box to type one in.
  if (sketched_by === "client") {
    const hint = "The value of sketch that `nearveil sketch --queries` prints on your machine.";
    return box("Sketch", hint, (text) => ({ sketch: text.trim() }));
  }
  switch (kind) {
    case "vector":
      return box("Vector", `${dim} numbers, separated by commas or spaces.`, (text) => ({
        vector: vector(text),
      }));
    case "set":
      return box("Set", "One element a line, or a JSON array.", (text) => ({ set: set(text) }));
    case "text":
      return box("Text", undefined, (text) => ({ text }));
    case "fields": {
      const controls = fields.map((name) => ({ name, control: input() }));
      const filled = () => controls.filter((it) => it.control.value);
      return {
        label: "Fields",
        element: el("div", { class: "row" }, ...controls.map((it) => field(it.name, it.control))),
        read: () => ({
          fields: Object.fromEntries(filled().map((it) => [it.name, it.control.value])),
        }),
      };
    }
  }
}

/** @returns {Subject} */
function byId() {
  const id = input({ required: true });
  const element = field("Id", id, "The item is left out of its own hits.");
  return { label: "Stored id", element, read: () => ({ id: id.value }) };
}

/** @param {Collection} collection */
function scoreName({ metric = "" }) {
  return { cosine: "Cosine", dot: "Dot product", l2: "Distance" }[metric] ?? "Similarity";
}

/**
 * @param {Collection} collection
 * @param {Hit[]} hits
 */
function hitTable(collection, hits) {
  const hasScores = hits.some((hit) => hit.score !== undefined);
  const hasPayloads = hits.some((hit) => hit.payload);
  const columns = ["Rank", "Id"];
  if (hasScores) columns.push(scoreName(collection));
  if (hasPayloads) columns.push("Payload");
  const rows = hits.map(({ id, score, payload }, at) => [
    String(at + 1),
    el("bdi", { class: "id" }, id),
    ...(score === undefined ? [] : [number(score)]),
    ...(hasPayloads ? [payload && code(JSON.stringify(payload))] : []),
  ]);
  // A browser's translator would send them elsewhere.
  return el("div", { class: "hits", translate: "no" }, table("Hits", columns, rows));
}

/**
 * @param {Collection} collection
 * @param {boolean} mayRead Without `read`, a key gets no score, payload, filter or query by id.
 */
export function searchPanel(collection, mayRead) {
  const subjects = [byContent(collection), byId()];
  const by = el("select", {}, ...options(subjects.map((it, at) => [String(at), it.label])));
  const subject = el("div", {}, subjects[0].element);
  by.addEventListener("change", () => fill(subject, subjects[by.selectedIndex].element));
  const k = input({ type: "number", min: 1, max: 10000, value: 10, required: true });
  const filter = input({ class: "mono", placeholder: '{"field": "year", "gte": 2020}' });
  const status = el("p", { class: "note", role: "status" });
  const results = el("div");

  async function search() {
    fill(results);
    fill(status);
    const body = {
      ...subjects[by.selectedIndex].read(),
      k: k.valueAsNumber,
      filter: filter.value.trim() ? json(filter.value, "The filter") : undefined,
      with_payload: mayRead,
    };
    /** @type {{hits: Hit[], estimated: boolean, truncated: boolean}} */
    const answer = await requestOf("POST", collection.name, "/query", { body });
    const found = answer.hits.length;
    fill(
      status,
      found > 0 ? `${counted(found, "hit")}, best first.` : "No hits.",
      found > 0 && answer.estimated && " They are estimated from sketches.",
      answer.truncated && " The search stopped early, so there may be more.",
    );
    fill(results, found > 0 && hitTable(collection, answer.hits));
  }

  const controls = el(
    "div",
    { class: "row" },
    mayRead && field("Search by", by),
    field("Most hits (k)", k),
    mayRead && field("Payload filter (optional)", filter),
  );
  const ranksOnly =
    "This key lacks the scope read, so it gets ranks only: no scores, payloads, filters or " +
    "searches by id.";
  return card(
    "Find similar items",
    !mayRead && note(ranksOnly),
    form(search, controls, subject, submitButton("Search")),
    status,
    results,
  );
}
