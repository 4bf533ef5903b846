// API keys and owners' keys, and collections that are locked or damaged.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import {
  assertAccessible,
  enterKey,
  fill,
  follow,
  launch,
  press,
  Server,
  search,
  sees,
  seesError,
  vectors,
  visit,
} from "./harness.js";

const [ADMIN_KEY, OWNER_KEY] = ["a1".repeat(32), "b2".repeat(32)];

const server = new Server(ADMIN_KEY);
let browser;

/** Every visit begins with the 401 that tells the console to ask for a key. */
const open = (key, { refusals = [], ...options }, steps) =>
  visit(browser, server, { ...options, refusals: [401, ...refusals] }, async (page) => {
    await enterKey(page, "API key", key);
    await steps(page);
  });

const grant = async (grant) => (await server.call("POST", "/keys", grant)).secret;

before(async () => {
  [browser] = await Promise.all([launch(), server.start()]);
  await server.create("baskets", { kind: "set" }, [
    { id: "b1", set: ["milk", "eggs"], payload: { year: 2019 } },
    { id: "b2", set: ["milk", "tea", "rice"] },
  ]);
  await server.create("broken", { kind: "set" });
  await server.create("points", { kind: "vector", dim: 8 }, vectors(200, 8));
  for (const name of ["owned", "sealed"]) {
    const settings = { kind: "vector", dim: 8, key_custody: "owner" };
    await server.create(name, settings, vectors(200, 8), OWNER_KEY);
  }
  await server.stop();
  server.damage("broken");
  await server.start();
});
after(() => Promise.all([browser?.close(), server.remove()]));

test("a wrong API key is refused, and the right one opens the page that was asked for", () =>
  open("wröng ✗", { at: "collections/baskets/leakage" }, async (page) => {
    await seesError(page, "401 unauthorized");
    await assertAccessible(page);
    await enterKey(page, "API key", ` ${ADMIN_KEY} `);
    await sees(page, "Guarantee: encryption at rest");
    await follow(page, "Search");
    await fill(page, "Set", "eggs");
    assert.deepEqual(await search(page), [["1", "b1", "0.5", '{"year":2019}']]);
  }));

test("a key without read gets ranks only, within its rate limit", async () => {
  const key = await grant({ scopes: ["query"], collections: ["baskets"], rate_limit: 1 });
  await open(key, { refusals: [403, 429] }, async (page) => {
    await sees(page, "it gets ranks only");
    assert.equal(await page.getByRole("listitem").count(), 1);
    assert.equal(await page.getByLabel(/Search by|filter/).count(), 0);
    await fill(page, "Set", "milk");
    assert.deepEqual(await search(page), [
      ["1", "b1"],
      ["2", "b2"],
    ]);
    await follow(page, "Leakage");
    await sees(page, "The report needs a key with the scope read");
  });
});

test("a key that is revoked is asked for again", async () => {
  const { id, secret } = await server.call("POST", "/keys", { scopes: ["query", "read"] });
  await open(secret, {}, async (page) => {
    await fill(page, "Set", "milk");
    await server.call("DELETE", `/keys/${id}`);
    await press(page, "Search");
    await seesError(page, "401 unauthorized");
    await press(page, "Refresh");
    await sees(page, "This server needs an API key");
  });
});

test("a key that may not list collections is told the scope that it lacks", async () => {
  await open(await grant({ scopes: ["metrics"] }), { refusals: [403] }, (page) =>
    seesError(page, "needs a key with the scope `query`"),
  );
});

test("a key that can read can tune, and is told that it cannot create", async () => {
  await open(await grant({ scopes: ["read"] }), { at: "tuning", refusals: [403] }, async (page) => {
    await page.getByLabel("Sample from").selectOption("points");
    await press(page, "Plot the curve");
    await fill(page, "Name", "refused");
    await press(page, "Create collection");
    await seesError(page, "needs a key with the scope `admin`");
  });
});

test("a damaged collection shows the cause and the remedy", () =>
  open(ADMIN_KEY, { colorScheme: "dark" }, async (page) => {
    await follow(page, "broken damaged");
    const { collections } = await server.call("GET", "/collections");
    await sees(page, collections.find((it) => it.name === "broken").index.damage);
    await sees(page, "restore a snapshot");
    await assertAccessible(page);
  }));

test("an owner's key unlocks its collection, is sent to no other, and is stored nowhere", () =>
  open(ADMIN_KEY, { refusals: [403] }, async (page) => {
    const requests = [];
    page.on("request", (request) => requests.push(request));
    await follow(page, "owned locked");
    await enterKey(page, "Owner's key", "c3".repeat(32));
    await seesError(page, "403 wrong_collection_key");
    await enterKey(page, "Owner's key", OWNER_KEY);
    await fill(page, "Vector", vectors(1, 8)[0].vector.join());
    assert.equal((await search(page))[0][1], "v0");
    await page.getByRole("link", { name: "owned vector · encrypted · 200 items" }).waitFor();
    await follow(page, "baskets");
    await fill(page, "Set", "milk");
    await search(page);

    const owners = requests.filter((it) => it.headers()["nearveil-collection-key"] === OWNER_KEY);
    const paths = new Set(owners.map((it) => it.url().split("/v1/collections/")[1]));
    assert.deepEqual([...paths], ["owned", "owned/leakage", "owned/query"]);
    const seen = [page.url(), await page.content(), ...requests.map((it) => it.url())].join();
    assert(!seen.includes(ADMIN_KEY) && !seen.includes(OWNER_KEY));
    const stored = await page.context().storageState({ indexedDB: true });
    assert.deepEqual(stored, { cookies: [], origins: [] });
    assert.equal(await page.evaluate(() => sessionStorage.length), 0);

    await press(page, "Forget keys");
    await enterKey(page, "API key", ADMIN_KEY);
    await follow(page, "owned");
    await sees(page, "This collection needs its owner's key");
  }));

test("a collection tuned on one in its owner's custody has the same custody", () =>
  open(ADMIN_KEY, { at: "collections/sealed" }, async (page) => {
    await enterKey(page, "Owner's key", OWNER_KEY);
    await sees(page, "Find similar items");
    await follow(page, "Choose an epsilon");
    await page.getByLabel("Sample from").selectOption("sealed");
    await press(page, "Plot the curve");
    await fill(page, "Name", "tuned");
    await press(page, "Create collection");
    await sees(page, "Guarantee: differential privacy");
    const created = await server.call("GET", "/collections/tuned", undefined, OWNER_KEY);
    assert.equal(created.key_custody, "owner");
  }));
