// A real server on a free loopback port, and a browser page that is watched for misbehaviour.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

const { NEARVEIL_BINARY, CHROMIUM } = process.env;
assert(NEARVEIL_BINARY && CHROMIUM, "run these tests with .ci/console");

export class Server {
  folder = mkdtempSync(join(tmpdir(), "nearveil-console-"));

  constructor(adminKey) {
    this.adminKey = adminKey;
    writeFileSync(join(this.folder, "master.key"), "5a".repeat(32), { mode: 0o600 });
    if (adminKey) writeFileSync(join(this.folder, "admin.key"), adminKey, { mode: 0o600 });
  }

  async start() {
    const flags = ["--listen", "127.0.0.1:0", "--data-dir", "data", "--key-file", "master.key"];
    if (this.adminKey) flags.push("--api-key-file", "admin.key");
    const options = { cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] };
    this.process = spawn(NEARVEIL_BINARY, ["serve", ...flags], options);
    this.exited = once(this.process, "exit");
    this.url = await new Promise((resolve, reject) => {
      const log = [];
      createInterface(this.process.stderr).on("line", (line) => {
        log.push(line);
        const url = /listening on (http:\/\/[\d.:]+)/.exec(line)?.[1];
        if (url) resolve(url);
      });
      this.exited.then(() => reject(new Error(`the server exited:\n${log.join("\n")}`)), reject);
    });
    return this;
  }

  async stop() {
    this.process.kill();
    await this.exited;
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }

  /** Spoils a collection's manifest. The server must be stopped. */
  damage(name) {
    const root = join(this.folder, "data/collections");
    const id = readdirSync(root).find(
      (it) => readFileSync(join(root, it, "name"), "utf8") === name,
    );
    writeFileSync(join(root, id, "1/manifest.json"), "{");
  }

  /** A request by the admin, which must succeed. A string is sent as it is. */
  async call(method, path, body, ownerKey) {
    const headers = {};
    if (this.adminKey) headers.Authorization = `Bearer ${this.adminKey}`;
    if (ownerKey) headers["Nearveil-Collection-Key"] = ownerKey;
    const text = typeof body === "string" ? body : JSON.stringify(body);
    const response = await fetch(`${this.url}/v1${path}`, { method, headers, body: text });
    const reply = await response.json();
    assert(response.ok, JSON.stringify(reply));
    return reply;
  }

  async create(name, settings, items = [], ownerKey = undefined) {
    const path = `/collections/${name}`;
    await this.call("PUT", path, { privacy: { mode: "encrypted" }, ...settings }, ownerKey);
    if (items.length > 0) await this.call("POST", `${path}/items`, { items }, ownerKey);
  }

  /** The job, once it has ended. */
  async finished({ id }) {
    for (;;) {
      const job = await this.call("GET", `/jobs/${id}`);
      if (job.state !== "running") return job;
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  }
}

export const launch = () => chromium.launch({ executablePath: CHROMIUM, args: ["--disable-quic"] });

/**
 * Runs `steps` on the console. It then fails on any script error, policy violation or request to
 * another origin, and unless the server refused requests with exactly the statuses in `refusals`.
 */
export async function visit(browser, server, { at = "", refusals = [], ...options }, steps) {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  const [faults, refused] = [[], new Set()];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("console", (message) => {
    // Chromium itself logs each failed request, and each violation of the policy.
    const failure = /^Failed to load resource: (?:.* status of (\d+)|net::(\w+))/.exec(
      message.text(),
    );
    if (failure) refused.add(Number(failure[1]) || failure[2]);
    else if (["error", "warning"].includes(message.type())) faults.push(message.text());
  });
  context.on("request", (request) => {
    if (new URL(request.url()).origin !== server.url) faults.push(`a request to ${request.url()}`);
  });
  try {
    await page.goto(`${server.url}/${at && `#/${at}`}`);
    await steps(page);
    assert.deepEqual([...refused].sort(), refusals);
  } finally {
    await context.close();
    assert.deepEqual(faults, []);
  }
}

export const fill = (page, label, text) => page.getByLabel(label, { exact: true }).fill(text);

export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

export const follow = (page, name) => page.getByRole("link", { name }).click();

/** Waits until the page shows `text`. */
export const sees = (page, text) =>
  page.getByText(text).filter({ visible: true }).first().waitFor();

export const seesError = (page, text) =>
  page.getByRole("alert").filter({ hasText: text }).waitFor();

export async function enterKey(page, label, key) {
  await fill(page, label, key);
  await press(page, "Use this key");
}

/** The cells of a table's body. */
export async function rowsOf(page, name) {
  const table = page.getByRole("group", { name, exact: true });
  await table.waitFor();
  const cells = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent));
  return table.locator("tbody tr").evaluateAll(cells);
}

export async function search(page) {
  await press(page, "Search");
  return rowsOf(page, "Hits");
}

/** No violation of axe's rules, contrast included, and nothing wider than the window. */
export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run({ preload: false }));
  const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}`));
  assert.deepEqual(found, []);
  assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
}

/** Seeded vectors round twenty centres. */
export function vectors(count, dim) {
  let state = 1;
  const random = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647 - 0.5;
  };
  const centres = Array.from({ length: 20 }, () => Array.from({ length: dim }, random));
  return Array.from({ length: count }, (_, at) => ({
    id: `v${at}`,
    vector: centres[at % 20].map((value) => value + random() / 2),
  }));
}
