// The privacy-utility curve: a plot that is also a slider over its points, and the same as a table.

import { assign, el, figures, fill, number, percent, table } from "./dom.js";

/**
 * @import { Attributes, Child } from "./dom.js"
 *
 * @typedef {object} Point
 * @property {number} epsilon
 * @property {number} recall_at_10
 * @property {[number, number]} recall_interval
 * @property {number} linkage_top1
 * @property {number | null} mutual_information
 */

const HEIGHT = 270;
const MARGIN = { top: 12, right: 22, bottom: 46, left: 46 };
/** The least room between two labels of the epsilon axis. */
const LABEL_GAP = 40;

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(assign(element, attributes), ...children);
}

/** @param {number} share */
const y = (share) => MARGIN.top + (1 - share) * (HEIGHT - MARGIN.top - MARGIN.bottom);

/**
 * Each point's place on a logarithmic axis.
 * @param {Point[]} points
 * @param {number} width
 */
function places(points, width) {
  const logs = points.map((point) => Math.log(point.epsilon));
  const span = logs[logs.length - 1] - logs[0] || 1;
  const room = width - MARGIN.left - MARGIN.right;
  return logs.map((log) => MARGIN.left + ((log - logs[0]) / span) * room);
}

/**
 * @param {Point[]} points
 * @param {{picked: number, goal: number, width: number}} view
 */
function draw(points, { picked, goal, width }) {
  const xs = places(points, width);
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  /** @type {(name: string, share: number) => SVGElement} */
  const level = (name, share) =>
    svg("line", { class: name, x1: left, x2: right, y1: y(share), y2: y(share) });
  /** @param {(point: Point) => number} share */
  const trace = (share) => points.map((point, at) => `${xs[at]},${y(share(point))}`);
  /** @type {(name: string, share: (point: Point) => number) => SVGElement} */
  const series = (name, share) =>
    svg(
      "g",
      { class: name },
      svg("polyline", { points: trace(share).join(" ") }),
      ...points.map((point, at) =>
        svg("circle", { cx: xs[at], cy: y(share(point)), r: at === picked ? 6.5 : 3.5 }),
      ),
    );

  const grid = [0, 0.25, 0.5, 0.75, 1].flatMap((share) => [
    level("grid", share),
    svg("text", { x: left - 10, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
  ]);
  const labelled = [picked];
  for (const [at, x] of xs.entries()) {
    if (labelled.every((other) => Math.abs(xs[other] - x) >= LABEL_GAP)) labelled.push(at);
  }
  const labels = labelled.map((at) => {
    const attributes = { class: at === picked && "picked", x: xs[at], y: y(0) + 20 };
    return svg("text", attributes, number(points[at].epsilon));
  });
  const band = [
    ...trace((point) => point.recall_interval[0]),
    ...trace((point) => point.recall_interval[1]).reverse(),
  ];
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, height: HEIGHT, "text-anchor": "middle" },
    ...grid,
    ...labels,
    svg("text", { x: (left + right) / 2, y: HEIGHT - 4 }, "← more noise · epsilon · less noise →"),
    level("goal", goal),
    svg("line", { class: "cursor", x1: xs[picked], x2: xs[picked], y1: y(0), y2: y(1) }),
    svg("polygon", { class: "band", points: band.join(" ") }),
    series("linkage", (point) => point.linkage_top1),
    series("recall", (point) => point.recall_at_10),
  );
}

const COLUMNS = ["Epsilon", "Recall", "Re-identified", "A sketch tells at most"];

/** @param {Point} point */
function cells({ epsilon, recall_at_10, linkage_top1, mutual_information: bits }) {
  const information = bits === null ? "No bound" : `${number(bits, "ceil")} bits`;
  return [number(epsilon), percent(recall_at_10), percent(linkage_top1), information];
}

/** @param {number} goal */
function legend(goal) {
  const entries = [
    ["recall", "Recall: the true ten nearest that a search finds, with its 95% interval"],
    ["linkage", "Re-identified: how often someone with the key and a record finds its sketch"],
    ["goal", `Your goal for recall, ${percent(goal)}`],
  ];
  const items = entries.map(([name, text]) => el("li", { class: name }, text));
  return el("ul", { class: "legend" }, ...items);
}

/**
 * @param {Point[]} points By rising epsilon.
 * @param {{picked: number, goal: number}} start
 * @param {(point: Point) => void} onPick It is also called for the first pick.
 */
export function curvePicker(points, { picked, goal }, onPick) {
  const last = points.length - 1;
  const plot = el("div", {
    class: "plot",
    role: "slider",
    tabindex: 0,
    "aria-label": "Epsilon",
    "aria-valuemin": points[0].epsilon,
    "aria-valuemax": points[last].epsilon,
  });
  const readout = el("div");
  // It is drawn at its real width, so that its text keeps its size on a narrow screen.
  const redraw = () => fill(plot, draw(points, { picked, goal, width: plot.clientWidth }));

  /** @param {number} at */
  function pick(at) {
    picked = Math.max(0, Math.min(last, at));
    /** @type {[string, string][]} */
    const pairs = cells(points[picked]).map((value, column) => [COLUMNS[column], value]);
    const spoken = pairs.map((pair) => pair.join(" ")).join(", ");
    assign(plot, { "aria-valuenow": points[picked].epsilon, "aria-valuetext": spoken });
    fill(readout, figures(pairs));
    redraw();
    onPick(points[picked]);
  }

  /** @param {PointerEvent} event */
  function pickNearest(event) {
    if (event.buttons !== 1) return;
    const x = event.clientX - plot.getBoundingClientRect().left;
    const gaps = places(points, plot.clientWidth).map((place) => Math.abs(place - x));
    pick(gaps.indexOf(Math.min(...gaps)));
  }

  plot.addEventListener("pointerdown", pickNearest);
  plot.addEventListener("pointermove", pickNearest);
  plot.addEventListener("keydown", (event) => {
    const [lower, higher] = [picked - 1, picked + 1];
    const arrows = { ArrowLeft: lower, ArrowDown: lower, ArrowRight: higher, ArrowUp: higher };
    const target = { ...arrows, Home: 0, End: last }[event.key];
    if (target === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    pick(target);
  });
  new ResizeObserver(redraw).observe(plot);
  pick(picked);

  const rows = table("Points of the curve", COLUMNS, points.map(cells));
  const asTable = el("details", {}, el("summary", {}, "Every point, as a table"), rows);
  return el("div", {}, plot, legend(goal), readout, asTable);
}
