// The collections, the query box and the leakage report, on a server without an API key.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import {
  assertAccessible,
  fill,
  follow,
  launch,
  press,
  rowsOf,
  Server,
  search,
  sees,
  seesError,
  vectors,
  visit,
} from "./harness.js";

const MARKUP = '<img src="/x" onerror="alert(1)"><script>alert(2)</script>&amp;';
const NOISY = { kind: "vector", dim: 8, privacy: { mode: "noise", epsilon: 8, radius: 0.1 } };

const server = new Server();
let browser;
const open = (at, steps, options) => visit(browser, server, { at, ...options }, steps);

before(async () => {
  [browser] = await Promise.all([launch(), server.start()]);
  await server.create("baskets", { kind: "set" }, [
    { id: "b1", set: ["milk", "eggs", "flour", "sugar"], payload: { year: 2019 } },
    { id: "b2", set: ["milk", "eggs", "coffee"], payload: { year: 2024 } },
    { id: "b3", set: ["nails", "glue"] },
  ]);
  await server.create(
    "points",
    { kind: "vector", dim: 2, metric: "l2", privacy: { mode: "none" } },
    [
      { id: "origin", vector: [0, 0] },
      { id: "far", vector: [3, 4] },
    ],
  );
  await server.create("notes", { kind: "text" }, [{ id: "n1", text: "The cat sat on the mat." }]);
  await server.create("markup", { kind: "fields", fields: ["town", MARKUP] }, [
    { id: MARKUP, fields: { town: "Exeter", [MARKUP]: "Devon" }, payload: { [MARKUP]: MARKUP } },
  ]);
  await server.create("noisy", NOISY, vectors(30, 8));
  await server.create("shuffled", { kind: "set", privacy: { mode: "randomized" } });
});
after(() => Promise.all([browser?.close(), server.remove()]));

test("the page is served under a policy that allows only its own origin", async () => {
  const policy = (await fetch(server.url)).headers.get("Content-Security-Policy");
  assert.match(
    policy,
    /default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'/,
  );
});

test("the watch on a page catches a violation of the policy", async () => {
  const violate = (page) => assert.rejects(page.addScriptTag({ content: "1" }));
  await assert.rejects(open("", violate), /Content Security Policy/);
});

test("an empty server shows commands that make a first collection", async (t) => {
  const empty = await new Server().start();
  t.after(() => empty.remove());
  await visit(browser, empty, { refusals: ["ERR_CONNECTION_REFUSED"] }, async (page) => {
    await sees(page, "No collections yet");
    await assertAccessible(page);
    const commands = await page.locator("pre").textContent();
    execFileSync("sh", ["-ec", commands], { stdio: "ignore", env: { PATH: process.env.PATH } });
    await press(page, "Refresh");
    await sees(page, "set · encrypted · 2 items");

    await fill(page, "Set", "milk");
    await empty.stop();
    await press(page, "Search");
    await seesError(page, "The server did not answer");
  });
});

test("the list shows each collection, and a page its settings", () =>
  open("", async (page) => {
    await page.getByRole("heading", { name: "baskets" }).waitFor();
    await follow(page, "points vector · unprotected · 2 items");
    await page.getByRole("heading", { name: "points" }).waitFor();
    await follow(page, "Settings");
    await sees(page, '"metric": "l2"');
    await page.goto(`${server.url}/#/collections/absent`);
    await sees(page, "No such collection");
  }));

test("a collection in training says so, and can be searched", () =>
  open("collections/baskets", async (page) => {
    // A real training ends too soon to be caught every time, so the list's state is changed.
    await page.route("**/v1/collections", async (route) => {
      const json = await server.call("GET", "/collections");
      json.collections[0].index.state = "training";
      await route.fulfill({ json });
    });
    await press(page, "Refresh");
    await page.getByRole("link", { name: "baskets training" }).waitFor();
    await sees(page, "Its index is being rebuilt");
    await fill(page, "Set", "glue");
    assert.deepEqual(await search(page), [["1", "b3", "0.5"]]);
  }));

test("sets are searched by content, with k, with a filter and by id", () =>
  open("collections/baskets", async (page) => {
    const [first, second] = [
      ["b1", "0.75", '{"year":2019}'],
      ["b2", "0.5", '{"year":2024}'],
    ];
    await fill(page, "Set", "milk\neggs\n\nflour\n");
    assert.deepEqual(await search(page), [
      ["1", ...first],
      ["2", ...second],
    ]);
    await fill(page, "Set", '["milk", "eggs", "flour"]');
    await fill(page, "Most hits (k)", "1");
    assert.deepEqual(await search(page), [["1", ...first]]);
    await fill(page, "Payload filter (optional)", '{"field": "year", "gte": 2020}');
    assert.deepEqual(await search(page), [["1", ...second]]);
    await page.getByLabel("Search by").selectOption("Stored id");
    await fill(page, "Id", "b1");
    assert.deepEqual(await search(page), [["1", "b2", "0.4", '{"year":2024}']]);
    await fill(page, "Id", "b3");
    await press(page, "Search");
    await sees(page, "No hits.");
  }));

test("vectors and texts are searched", async () => {
  await open("collections/points", async (page) => {
    for (const vector of ["0 4", "[0, 4.0]"]) {
      await fill(page, "Vector", vector);
      assert.deepEqual(await search(page), [
        ["1", "far", "3"],
        ["2", "origin", "4"],
      ]);
    }
    await page.getByRole("columnheader", { name: "Distance" }).waitFor();
    await follow(page, "notes");
    await fill(page, "Text", "the cat sat on the sofa");
    assert.deepEqual(await search(page), [["1", "n1", "0.3333"]]);
    await follow(page, "noisy");
    await fill(page, "Vector", "1 2 3 4 5 6 7 8");
    assert.equal((await search(page)).length, 10);
    await sees(page, "estimated from sketches");
  });
});

test("a collection that the client sketches takes a sketch, and has no box for a record", async () => {
  await server.create("sketched", { kind: "set", sketched_by: "client" });
  writeFileSync(join(server.folder, "secret"), "c3".repeat(32), { mode: 0o600 });
  const settings = { kind: "set", sketched_by: "client", privacy: { mode: "encrypted" } };
  writeFileSync(join(server.folder, "settings"), JSON.stringify(settings));
  const command = "sketch sketched - --secret-file secret --settings settings".split(" ");
  const options = { cwd: server.folder, input: '{"id": "s1", "set": ["a", "b"]}' };
  const item = JSON.parse(execFileSync(process.env.NEARVEIL_BINARY, command, options));
  await server.call("POST", "/collections/sketched/items", { items: [item] });
  await open("collections/sketched", async (page) => {
    await fill(page, "Sketch", item.sketch);
    assert.deepEqual(await search(page), [["1", "s1", "1"]]);
    assert.equal(await page.locator("textarea").count(), 1);
  });
});

test("markup in ids, payloads and the names of fields stays text", () =>
  open("collections/markup", async (page) => {
    await fill(page, "town", "exeter");
    await fill(page, MARKUP, "devon");
    const payload = JSON.stringify({ [MARKUP]: MARKUP });
    assert.deepEqual(await search(page), [["1", MARKUP, "1", payload]]);
    assert.equal(await page.locator("main img, main script").count(), 0);
  }));

test("an integer too long for a double keeps its digits in a filter and a payload", async () => {
  await server.create("wide", { kind: "set" });
  const item = (id, n) => `{"id": "${id}", "set": ["a"], "payload": {"n": ${n}}}`;
  const items = [item("even", "9007199254740992"), item("odd", "9007199254740993")];
  await server.call("POST", "/collections/wide/items", `{"items": [${items}]}`);
  await open("collections/wide", async (page) => {
    await fill(page, "Set", "a");
    await fill(page, "Payload filter (optional)", '{"field": "n", "eq": 9007199254740993}');
    assert.deepEqual(await search(page), [["1", "odd", "1", '{"n":9007199254740993}']]);
  });
});

test("a bad query gets its cause, in place of the last hits", () =>
  open(
    "collections/points",
    async (page) => {
      await fill(page, "Vector", "1 2");
      await search(page);
      for (const [vector, filter, cause] of [
        ["1 2 3", "", /has 3 coordinates, and this collection's dim is 2.*422 invalid/],
        ["1 two", "", "Coordinate 2 of the vector is not a number"],
        ["1 2", "{year", "The filter is not JSON"],
      ]) {
        await fill(page, "Vector", vector);
        await fill(page, "Payload filter (optional)", filter);
        await press(page, "Search");
        await seesError(page, cause);
        assert.equal(await page.getByRole("table").count(), 0);
      }
    },
    { refusals: [422] },
  ));

test("the leakage report has each mode's guarantee and all of the server's summary", async () => {
  for (const [name, guarantee, figure] of [
    ["points", "none", "No bound"],
    ["baskets", "encryption at rest", "No bound"],
    ["shuffled", "encryption at rest", "How often sketches agree"],
    ["noisy", "differential privacy", /^At most [\d.]+ bits$/],
  ]) {
    const report = await server.call("GET", `/collections/${name}/leakage`);
    await open(`collections/${name}/leakage`, async (page) => {
      await sees(page, `Guarantee: ${guarantee}`);
      await sees(page, figure);
      assert.equal((await page.locator("main li").allTextContents()).join(" "), report.summary);
      const names = report.metrics.map((metric) => metric.name);
      assert.deepEqual(await page.locator("dt small").allTextContents(), names);
      if (name === "noisy") {
        const [epsilon, delta, anyTwo] = await page.locator(".figures dd").allTextContents();
        assert.deepEqual([epsilon, delta], ["8", "1e-6"]);
        assert(Number(anyTwo) >= report.guarantee.epsilon_any_two, "a bound is rounded up");
      }
      if (report.collision_curve) assert.equal((await rowsOf(page, "Collision curve")).length, 11);
    });
  }
});

test("a published audit shows what its attacks reached, beside guessing", async () => {
  const audit = {
    collection: NOISY,
    items: vectors(200, 8),
    only: ["linkage"],
    publish_to: "noisy",
  };
  await server.finished(await server.call("POST", "/leakage/audit", audit));
  await open("collections/noisy/leakage", async (page) => {
    await sees(page, /^An attack reached [\d.]+$/);
    await sees(page, /By guessing: [\d.]+ With no protection: 1\. Attacker: /);
  });
});

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 320],
]) {
  test(`hits and the report are accessible in ${colorScheme} at ${width} pixels`, () =>
    open(
      "collections/markup",
      async (page) => {
        await fill(page, "town", "exeter");
        await search(page);
        await assertAccessible(page);
        await page.goto(`${server.url}/#/collections/noisy/leakage`);
        await sees(page, "In figures");
        await assertAccessible(page);
      },
      { colorScheme, viewport: { width, height: 800 } },
    ));
}
