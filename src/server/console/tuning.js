// Runs a tuning on a sample, and creates a collection from the point that the user picks.

import { keys, needsOwnerKey, Problem, parseJson, pause, request, requestOf } from "./api.js";
import {
  card,
  code,
  codeBlock,
  el,
  field,
  fill,
  form,
  input,
  note,
  options,
  setError,
  submitButton,
} from "./dom.js";
import { curvePicker } from "./plot.js";

/**
 * @import { Kind, Listed, Settings } from "./api.js"
 * @import { Point } from "./plot.js"
 *
 * @typedef {{content: Record<string, any>, place: string}} Drawn A record, and where it is from.
 * @typedef {Partial<Settings> & {kind: Kind}} Shape The settings that the records decide.
 * @typedef {{curve: Point[], measured: Point | null, verdict: string}} Tuning
 */

/** Enough for narrow intervals. */
const SAMPLE_ITEMS = 5000;
/** Well within the server's limit on a body. */
const SAMPLE_BYTES = 48 << 20;
const POLL_SECONDS = 0.5;

/**
 * Keeps the content alone, so that ids and payloads are not sent.
 * @param {any} item
 * @param {string} place
 * @returns {Drawn}
 */
function drawn(item, place) {
  const names = ["vector", "vector_b64", "set", "text", "fields"];
  const given = names.filter((name) => (item?.[name] ?? null) !== null);
  if (given.length !== 1) throw new Error(`${place} must have exactly one of ${names.join(", ")}.`);
  return { content: { [given[0]]: item[given[0]] }, place };
}

/** Thins the records evenly until they fit a request. @param {Drawn[]} records */
function fitting(records) {
  const bytes = new Blob(records.map((it) => JSON.stringify(it.content))).size;
  const share = Math.min(1, SAMPLE_BYTES / bytes);
  return records.filter((_, at) => Math.floor((at + 1) * share) > Math.floor(at * share));
}

/** @param {File} file */
async function* linesOf(file) {
  const reader = file
    .stream()
    .pipeThrough(new TextDecoderStream("utf-8", { fatal: true }))
    .getReader();
  let rest = "";
  for (;;) {
    const { done, value } = await reader.read().catch(() => {
      throw new Error("The file cannot be read as UTF-8 text.");
    });
    if (done) break;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
  yield rest;
}

/** Lines drawn at random, by reservoir, from a file of any length. @param {File} file */
async function sampleFile(file) {
  /** @type {{line: number, text: string}[]} */
  const kept = [];
  let [line, seen] = [0, 0];
  for await (const text of linesOf(file)) {
    line++;
    if (!text.trim()) continue;
    const slot = seen < SAMPLE_ITEMS ? seen : Math.floor(Math.random() * (seen + 1));
    if (slot < SAMPLE_ITEMS) kept[slot] = { line, text };
    seen++;
  }
  if (seen === 0) throw new Error("The file has no records.");
  kept.sort((a, b) => a.line - b.line);
  return fitting(kept.map((it) => parseLine(it.text, it.line)));
}

/**
 * @param {string} text
 * @param {number} line
 */
function parseLine(text, line) {
  try {
    return drawn(parseJson(text), `Line ${line}`);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    throw new Error(`Line ${line} is not JSON. The file must have one JSON object on each line.`);
  }
}

/** The first items stored. @param {string} name */
async function sampleStored(name) {
  /** @type {Drawn[]} */
  const records = [];
  for (let cursor; ; ) {
    const body = { limit: SAMPLE_ITEMS - records.length, cursor };
    /** @type {{items: object[], next_cursor: string | null}} */
    const page = await requestOf("POST", name, "/scroll", { body });
    for (const item of page.items) records.push(drawn(item, `Item ${records.length + 1}`));
    const sample = fitting(records);
    const isFull = sample.length < records.length || sample.length === SAMPLE_ITEMS;
    if (isFull || !page.next_cursor) return sample;
    cursor = page.next_cursor;
  }
}

/**
 * @param {Drawn[]} records
 * @returns {Shape}
 */
function shapeOf(records) {
  const { vector, vector_b64, set, fields } = records[0].content;
  if (vector) return { kind: "vector", dim: vector.length };
  // Four characters hold three bytes, and a coordinate takes four. Padding never adds one.
  if (vector_b64) return { kind: "vector", dim: Math.floor((vector_b64.length * 3) / 16) };
  if (!fields) return { kind: set ? "set" : "text" };
  const names = new Set(records.flatMap((it) => Object.keys(it.content.fields ?? {})));
  return { kind: "fields", fields: [...names].sort() };
}

/** @param {Listed} collection */
function keepsContent({ kind, privacy, sketched_by, keep, keep_text }) {
  if (kind !== "vector") return kind === "text" ? keep_text : keep === "exact";
  return sketched_by === "server" && ["none", "encrypted"].includes(privacy?.mode ?? "");
}

/**
 * The controls for the settings that a tuning holds fixed.
 * @param {Shape} shape
 * @returns {{controls: HTMLElement[], read: () => Settings}}
 */
function parameters({ kind, dim, metric, fields, shingle, key_custody }) {
  const base = { kind, dim, fields, key_custody: key_custody === "owner" ? "owner" : undefined };
  /** @type {(value: number, min?: number, step?: string) => HTMLInputElement} */
  const amount = (value, min = 1, step = "1") =>
    input({ type: "number", value, min, step, required: true });
  /** @type {(values: string[], value?: string) => HTMLSelectElement} */
  const choice = (values, value = values[0]) =>
    Object.assign(el("select", {}, ...options(values.map((it) => [it, it]))), { value });

  if (kind === "vector") {
    const [by, radius] = [choice(["cosine", "l2", "dot"], metric), amount(0.1, 0, "any")];
    return {
      controls: [field("Metric", by), field("Radius", radius, "The distance epsilon covers.")],
      read: () => ({
        ...base,
        metric: by.value,
        privacy: { mode: "noise", radius: radius.valueAsNumber },
      }),
    };
  }
  const isText = kind === "text";
  const [protect, typical] = [amount(1), amount(isText ? 256 : 64)];
  const [unit, size] = [choice(["word", "char"], shingle?.unit), amount(shingle?.size ?? 5)];
  const units = { set: "elements", text: "words or characters", fields: "characters" }[kind];
  return {
    controls: [
      field("Protect", protect, `The ${units} that epsilon covers.`),
      field("Typical size", typical, "The usual number of elements."),
      ...(isText ? [field("Shingle unit", unit), field("Shingle size", size)] : []),
    ],
    read: () => ({
      ...base,
      shingle: isText ? { unit: unit.value, size: size.valueAsNumber } : undefined,
      typical_size: typical.valueAsNumber,
      privacy: { mode: "noise", protect: protect.valueAsNumber },
    }),
  };
}

/**
 * @param {Drawn[]} records
 * @param {{collection: Settings, min_recall: number}} goal
 * @param {HTMLElement} status Where to show the progress.
 * @returns {Promise<Tuning | undefined>} Nothing if it was cancelled.
 */
async function runJob(records, goal, status) {
  const body = { ...goal, items: records.map((it) => it.content) };
  let job = await request("POST", "/v1/leakage/tune", { body }).catch((error) => {
    if (error instanceof Problem) {
      error.message = error.message.replace(
        /^items\[(\d+)]\.?/,
        (_, at) => `${records[at].place}, `,
      );
    }
    throw error;
  });
  const progress = el("progress", { value: 0, "aria-label": "Progress of the tuning" });
  const cancel = el("button", { type: "button" }, "Cancel");
  cancel.addEventListener("click", () => {
    cancel.disabled = true;
  });
  fill(status, progress, cancel);
  while (job.state === "running") {
    await pause(POLL_SECONDS);
    job = await request(cancel.disabled ? "DELETE" : "GET", `/v1/jobs/${job.id}`);
    progress.value = job.progress;
  }
  if (job.state === "failed") throw new Error(`The tuning failed: ${job.error}`);
  return job.state === "done" ? job.result : undefined;
}

/**
 * @param {Tuning} tuning
 * @param {{collection: Settings, min_recall: number}} goal
 * @param {string | undefined} ownerKey That of the collection which the sample came from.
 */
function results({ curve, measured, verdict }, { collection, min_recall }, ownerKey) {
  const others = curve.filter((point) => point.epsilon !== measured?.epsilon);
  const points = others.concat(measured ?? []).sort((a, b) => a.epsilon - b.epsilon);
  if (points.length === 0) return [card("Privacy against accuracy", el("p", {}, verdict))];

  let settings = collection;
  const shown = el("div");
  const start = { picked: measured ? points.indexOf(measured) : 0, goal: min_recall };
  const picker = curvePicker(points, start, ({ epsilon }) => {
    settings = { ...collection, privacy: { ...collection.privacy, epsilon } };
    fill(shown, codeBlock(JSON.stringify(settings, null, 2)));
  });

  const name = input({ required: true, pattern: "[A-Za-z0-9_\\-]{1,64}" });
  async function create() {
    const target = name.value;
    await requestOf("PUT", target, "", { body: settings, ownerKey });
    if (ownerKey) keys.owners.set(target, ownerKey);
    location.hash = `#/collections/${target}/leakage`;
  }
  const creation = form(
    create,
    field("Name", name, "Up to 64 letters, digits, _ and -."),
    note(
      "It starts empty, takes no payloads, and lets each id be written once.",
      ownerKey && " It has the same owner's key as the collection that was sampled.",
    ),
    submitButton("Create collection"),
  );
  const how = note("Click the plot, or use the arrow keys on it, to pick an epsilon.");
  return [
    card(
      "Privacy against accuracy",
      el("p", {}, el("strong", {}, "For your goal: "), verdict),
      how,
      picker,
    ),
    card("The settings that you picked", el("div", { class: "split" }, shown, creation)),
  ];
}

export function tuningPage() {
  const source = el("select", { class: "source" });
  const file = input({ type: "file" });
  const fileField = field("JSON-lines file", file, "200 records or more, as import takes them.");
  const recall = input({
    type: "number",
    value: 80,
    min: 1,
    max: 100,
    step: "any",
    required: true,
  });
  const recallField = field("Goal for recall (%)", recall);
  const [controls, status] = [el("div", { class: "more" }), el("div", { class: "progress" })];
  const output = el("div", { tabindex: -1 });
  /** @type {Listed[]} */
  let sources = [];
  /** @type {Promise<{draw: () => Promise<Drawn[]>, read: () => Settings}>} */
  let chosen;

  /** A file's records decide its kind, and so which settings to ask for. */
  async function choose() {
    const stored = sources.find((it) => it.name === source.value);
    const picked = file.files?.[0];
    fileField.hidden = Boolean(stored);
    fill(controls);
    if (!stored && !picked)
      throw new Error("Choose a file, or a collection that keeps its records.");
    const records = !stored && picked ? await sampleFile(picked) : [];
    const shape = stored ? /** @type {Shape} */ (stored) : shapeOf(records);
    const { controls: fields, read } = parameters(shape);
    const isCurrent = picked === file.files?.[0] && source.value === (stored?.name ?? "");
    if (isCurrent) fill(controls, ...fields, recallField);
    return { read, draw: async () => (stored ? sampleStored(stored.name) : records) };
  }

  function onChoice() {
    setError(setup);
    const choice = choose();
    chosen = choice;
    // A bad file is reported at once, and a missing one when the form is submitted.
    choice.catch((error) => chosen === choice && file.files?.length && setError(setup, error));
  }

  async function tune() {
    const ownerKey = keys.owners.get(source.value);
    const { draw, read } = await chosen;
    const goal = { collection: read(), min_recall: recall.valueAsNumber / 100 };
    fill(output);
    fill(status, note("Sending the sample…"));
    try {
      const tuning = await runJob(await draw(), goal, status);
      if (tuning) fill(output, ...results(tuning, goal, ownerKey));
      else fill(output, note("The tuning was cancelled."));
      output.focus();
    } finally {
      fill(status);
    }
  }

  const setup = form(
    tune,
    el("div", { class: "row" }, field("Sample from", source), fileField, controls),
    note(
      "The server sees the sample, but never stores it. To keep it on your machine, use ",
      code("nearveil audit"),
      ".",
    ),
    el("div", { class: "actions" }, submitButton("Plot the curve"), status),
  );
  source.addEventListener("change", onChoice);
  file.addEventListener("change", onChoice);
  onChoice();

  /** @param {Listed[]} collections */
  function offer(collections) {
    const before = source.value;
    sources = collections.filter((it) => it.count && keepsContent(it) && !needsOwnerKey(it));
    const names = sources.map((it) => it.name);
    fill(
      source,
      ...options([["", "A file"]]),
      ...options(names.map((it) => [it, `Collection ${it}`])),
    );
    if (names.includes(before)) source.value = before;
    else if (before) onChoice();
  }

  const intro = note("More noise leaks less, and finds less. Measure both on your own records.");
  const title = el("h1", {}, "Choose an epsilon");
  return { offer, element: el("div", {}, title, intro, card("Sample", setup), output) };
}
