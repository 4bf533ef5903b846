// Creates a collection, searches it, deduplicates it and drops it, checking each reply.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./nearveil.js";

type Schemas = components["schemas"];

const keyFile = process.env.NEARVEIL_API_KEY_FILE;
assert(keyFile, "set NEARVEIL_API_KEY_FILE");
const client = createClient<paths>({
  baseUrl: process.env.NEARVEIL_URL ?? "http://127.0.0.1:7420",
  headers: { Authorization: `Bearer ${readFileSync(keyFile, "utf8").trim()}` },
});

/** openapi-fetch returns an error beside the data. This throws it. */
async function ok<T>(request: Promise<{ data?: T; error?: Schemas["Problem"] }>): Promise<T> {
  const { data, error } = await request;
  if (data === undefined) throw new Error(error?.detail, { cause: error });
  return data;
}

const params = { path: { collection: "typescript-tour" } };

// Create a collection.
const created = await ok(
  client.PUT("/v1/collections/{collection}", {
    params,
    body: { kind: "vector", dim: 3, privacy: { mode: "encrypted" } },
  }),
);
assert.equal(created.count, 0);

// Store three items. The last is nearly a copy of the first.
const items: Schemas["NewItem"][] = [
  { id: "a", vector: [1, 0, 0], payload: { year: 2019 } },
  { id: "b", vector: [0, 1, 0], payload: { year: 2022 } },
  { id: "c", vector: [1, 0.1, 0], payload: { year: 2024 } },
];
const written = await ok(
  client.POST("/v1/collections/{collection}/items", { params, body: { items } }),
);
assert.equal(written.inserted, 3);

// Search. The filter rules out the best match.
const { hits } = await ok(
  client.POST("/v1/collections/{collection}/query", {
    params,
    body: { vector: [1, 0, 0], filter: { field: "year", gte: 2020 }, with_payload: true },
  }),
);
assert.equal(hits.map((hit) => hit.id).join(), "c,b");
assert.equal(hits[0]?.payload?.year, 2024);
console.log("hits:", hits);

// Ask what the collection leaks.
const report = await ok(client.GET("/v1/collections/{collection}/leakage", { params }));
assert.equal(report.guarantee.kind, "encryption_at_rest");
console.log("leakage:", report.summary);

// Run a job, and read its rows, which come as JSON lines.
let job = await ok(
  client.POST("/v1/collections/{collection}/dedup", { params, body: { threshold: 0.99 } }),
);
const jobParams = { path: { id: job.id } };
while (job.state === "running") {
  await sleep(100);
  job = await ok(client.GET("/v1/jobs/{id}", { params: jobParams }));
}
assert(job.result && "duplicates" in job.result, job.error);
assert.equal(job.result.duplicates, 1);
const text = await ok(client.GET("/v1/jobs/{id}/rows", { params: jobParams, parseAs: "text" }));
const lines = text.split("\n").filter(Boolean);
const rows = lines.map((line): Schemas["DedupRow"] => JSON.parse(line));
assert.equal(rows.map((row) => `${row.id} of ${row.duplicate_of}`).join(), "c of a");
console.log("duplicates:", rows);

// An error has a code for programs, and names the field at fault.
const { error } = await client.POST("/v1/collections/{collection}/items", {
  params,
  body: { items: [{ id: "d", vector: [1, 0] }] },
});
assert.deepEqual([error?.status, error?.code, error?.field], [422, "invalid", "items[0].vector"]);
console.log("error:", error?.detail);

const dropped = await ok(client.DELETE("/v1/collections/{collection}", { params }));
assert.equal(dropped.deleted, 3);
