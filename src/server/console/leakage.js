// A collection's leakage report, in plain words.

import { card, el, figures, note, number, percent, table } from "./dom.js";

/**
 * @typedef {object} Metric
 * @property {string} name
 * @property {number | null} value
 * @property {string} unit
 * @property {"upper" | "lower" | "descriptive"} bound
 * @property {string} meaning
 * @property {[number, number] | null} [interval]
 * @property {number | null} [baseline]
 * @property {number | null} [unprotected]
 * @property {string | null} [attacker]
 *
 * @typedef {object} DifferentialPrivacy
 * @property {"differential_privacy"} kind
 * @property {number} epsilon
 * @property {number} delta
 * @property {string} neighbours
 * @property {number | null} epsilon_any_two
 *
 * @typedef {object} Report
 * @property {string} summary
 * @property {{kind: "none"} | {kind: "encryption_at_rest"} | DifferentialPrivacy} guarantee
 * @property {Metric[]} metrics
 * @property {{similarity: number, between_records: number, with_query: number}[]} [collision_curve]
 */

const NO_BOUND = "No bound";

/** @param {Report["guarantee"]} guarantee */
function guaranteeCard(guarantee) {
  if (guarantee.kind === "none") {
    return card("Guarantee: none", el("p", {}, "What is stored is not encrypted."));
  }
  if (guarantee.kind === "encryption_at_rest") {
    const reach =
      "It protects a copy of the data folder from someone without the key. It does not protect " +
      "against the running server, or a client that can query.";
    return card("Guarantee: encryption at rest", el("p", {}, reach));
  }
  const { epsilon, delta, neighbours, epsilon_any_two } = guarantee;
  const reach =
    `Epsilon bounds how well anyone can tell apart, from what is stored, ${neighbours}. ` +
    "The smaller it is, the less they learn. Records further apart get far less protection.";
  return card(
    "Guarantee: differential privacy",
    figures([
      ["Epsilon", number(epsilon, "ceil")],
      ["Delta", number(delta, "ceil")],
      [
        "Epsilon between any two records",
        epsilon_any_two === null ? NO_BOUND : number(epsilon_any_two, "ceil"),
      ],
    ]),
    el("p", {}, reach),
  );
}

/** @param {Metric} metric */
function reading({ value, unit, bound }) {
  if (value === null) return bound === "upper" ? NO_BOUND : "Not measured";
  const suffix = unit === "bits" || unit === "nats" ? ` ${unit}` : "";
  if (bound === "upper") return `At most ${number(value, "ceil")}${suffix}`;
  if (bound === "lower") return `An attack reached ${number(value)}${suffix}`;
  return number(value) + suffix;
}

/** @param {Metric} metric */
function metricEntry(metric) {
  const { name, meaning, interval, baseline, unprotected, attacker } = metric;
  const context = [
    interval && `95% interval: ${number(interval[0])} to ${number(interval[1])}.`,
    typeof baseline === "number" && `By guessing: ${number(baseline)}.`,
    typeof unprotected === "number" && `With no protection: ${number(unprotected)}.`,
    attacker && `Attacker: ${attacker}`,
  ].filter(Boolean);
  // The page has no nulls, so it leaves out the sentence that explains them.
  const explanation = meaning.replace(/ Null:[^.]*\./, "");
  return el(
    "div",
    {},
    el("dt", {}, el("strong", {}, reading(metric)), el("small", { class: "mono" }, name)),
    el("dd", {}, explanation, context.length > 0 && el("small", {}, context.join(" "))),
  );
}

/** @param {NonNullable<Report["collision_curve"]>} curve */
function collisionCard(curve) {
  const columns = ["Similarity", "Between two records", "With a query"];
  const rows = curve.map((it) => [it.similarity, it.between_records, it.with_query].map(percent));
  return card(
    "How often sketches agree",
    note("The chance that a slot has the same element. Without randomizing it is the similarity."),
    table("Collision curve", columns, rows),
  );
}

/** @param {Report | undefined} report Absent if the key may not read it. */
export function leakagePanel(report) {
  if (!report) return card("Leakage", el("p", {}, "The report needs a key with the scope read."));
  const sentences = report.summary.split(/(?<=\.) (?=[A-Z])/);
  return el(
    "div",
    {},
    guaranteeCard(report.guarantee),
    card(
      "Who can still learn what",
      el("ul", { class: "prose" }, ...sentences.map((it) => el("li", {}, it))),
    ),
    card(
      "In figures",
      el("dl", { class: "metrics" }, ...report.metrics.map(metricEntry)),
      note(
        "No attacker passes a figure marked “at most”. A better attack may pass one that an " +
          "attack reached. The others promise nothing, and none has had outside review.",
      ),
    ),
    report.collision_curve && collisionCard(report.collision_curve),
  );
}
