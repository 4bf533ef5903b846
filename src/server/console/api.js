// The server's HTTP API, and the keys that it takes.

/**
 * @typedef {"vector" | "set" | "text" | "fields"} Kind
 *
 * @typedef {object} Settings Those that the console reads or writes.
 * @property {Kind} kind
 * @property {number} [dim]
 * @property {string} [metric]
 * @property {string[]} [fields]
 * @property {{unit: string, size: number}} [shingle]
 * @property {string} [keep]
 * @property {boolean} [keep_text]
 * @property {number} [typical_size]
 * @property {string} [sketched_by]
 * @property {string} [key_custody]
 * @property {{mode: string, epsilon?: number, radius?: number, protect?: number}} privacy
 *
 * @typedef {object} Status
 * @property {string} name
 * @property {number | null} count
 * @property {{state: "ready" | "training" | "locked" | "damaged", damage?: string}} index
 *
 * @typedef {Status & Settings} Collection
 * @typedef {Status & Partial<Settings>} Listed Damage can take a collection's settings.
 */

// Keys live only here. A browser may write even its session storage to the disk.
export const keys = {
  api: "",
  /** @type {Map<string, string>} The owners' keys that the server accepted, by collection. */
  owners: new Map(),
};

/** A refusal by the server. */
export class Problem extends Error {
  /** @param {{status: number, code: string, detail: string}} problem */
  constructor({ status, code, detail }) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export function isProblem(error, code) {
  return error instanceof Problem && error.code === code;
}

/**
 * Keeps the digits of integers that a double would round, such as 64-bit ids in a payload.
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  // A reviver is slow, and most texts need none.
  if (!/[[:,]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const keepDigits = (_, value, { source = "" } = {}) =>
    /^-?\d+$/.test(source) && !Number.isSafeInteger(value)
      ? /** @type {any} */ (JSON).rawJSON(source)
      : value;
  return JSON.parse(text, keepDigits);
}

/** A header is a string of bytes. @param {string} text */
const utf8 = (text) => String.fromCharCode(...new TextEncoder().encode(text));

const RATE_LIMIT_RETRIES = 2;

/** @param {number} seconds */
export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/**
 * @param {string} method
 * @param {string} path
 * @param {{body?: object, ownerKey?: string}} [options]
 * @returns {Promise<any>}
 */
export async function request(method, path, { body, ownerKey } = {}) {
  const headers = new Headers();
  if (keys.api) headers.set("Authorization", `Bearer ${utf8(keys.api)}`);
  if (ownerKey) headers.set("Nearveil-Collection-Key", utf8(ownerKey));
  if (body) headers.set("Content-Type", "application/json");
  /** @type {RequestInit} */
  const init = { method, headers, body: JSON.stringify(body), cache: "no-store" };

  for (let attempt = 0; ; attempt++) {
    const response = await fetch(path, init).catch(() => {
      throw new Error("The server did not answer. Check that it is running, and try again.");
    });
    if (response.ok) return parseJson(await response.text());
    if (!response.headers.get("Content-Type")?.startsWith("application/problem+json")) {
      throw new Error(`The server, or a proxy before it, answered with status ${response.status}.`);
    }
    const problem = new Problem(await response.json());
    // Opening a collection takes a few requests, which may be more than a key has in a second.
    if (problem.code !== "rate_limited" || attempt === RATE_LIMIT_RETRIES) throw problem;
    await pause(Number(response.headers.get("Retry-After")));
  }
}

/**
 * A request under a collection's path, by default with the owner's key that is held for it.
 * @param {string} method
 * @param {string} name
 * @param {string} route
 * @param {{body?: object, ownerKey?: string}} [options]
 */
export function requestOf(method, name, route, { body, ownerKey = keys.owners.get(name) } = {}) {
  return request(method, `/v1/collections/${encodeURIComponent(name)}${route}`, { body, ownerKey });
}

/** @returns {Promise<Listed[]>} */
export async function listCollections() {
  /** @type {{collections: Listed[]}} */
  const { collections } = await request("GET", "/v1/collections");
  // A name may have been dropped and used again, by a collection that refuses an owner's key.
  for (const name of keys.owners.keys()) {
    const isOwned = collections.some((it) => it.name === name && it.key_custody === "owner");
    if (!isOwned) keys.owners.delete(name);
  }
  return collections;
}

/** @param {Listed} collection */
export function needsOwnerKey({ name, key_custody }) {
  return key_custody === "owner" && !keys.owners.has(name);
}
