// The privacy-utility curve, from a sample to a new collection.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import {
  assertAccessible,
  fill,
  follow,
  launch,
  press,
  rowsOf,
  Server,
  sees,
  seesError,
  vectors,
  visit,
} from "./harness.js";

const server = new Server();
let browser;
const open = (options, steps) => visit(browser, server, { at: "tuning", ...options }, steps);

const lines = (items) => items.map((item) => JSON.stringify(item));
const words = (at) => Array.from({ length: 12 }, (_, word) => `w${(at % 40) * 3 + word}`);
const many = (content) => Array.from({ length: 200 }, (_, at) => ({ id: at, ...content(at) }));

function upload(page, content) {
  const file = { name: "sample.jsonl", mimeType: "text/plain", buffer: Buffer.from(content) };
  return page.getByLabel("JSON-lines file").setInputFiles(file);
}

/** Starts the job, and gives the body that was sent. */
async function plot(page) {
  const sent = page.waitForRequest("**/v1/leakage/tune");
  await press(page, "Plot the curve");
  return (await sent).postDataJSON();
}

const shownSettings = async (page) => JSON.parse(await page.locator("pre").textContent());
const shownEpsilon = async (page) => (await shownSettings(page)).privacy.epsilon;

async function lastJob() {
  return server.finished((await server.call("GET", "/jobs")).jobs.at(-1));
}

async function create(page, name) {
  await fill(page, "Name", name);
  await press(page, "Create collection");
  await sees(page, "Guarantee: differential privacy");
  return server.call("GET", `/collections/${name}`);
}

before(async () => {
  [browser] = await Promise.all([launch(), server.start()]);
  const texts = many((at) => ({ text: words(at).join(" ") }));
  await server.create("notes", { kind: "text", shingle: { unit: "word", size: 2 } }, texts);
  await server.create("unkept", { kind: "text", keep_text: false }, texts);
  const lossy = { kind: "vector", dim: 8, privacy: { mode: "randomized" } };
  await server.create("lossy", lossy, vectors(200, 8));
});
after(() => Promise.all([browser?.close(), server.remove()]));

test("a file gives a curve, and a point picked by keyboard or mouse becomes a collection", () =>
  open({ refusals: [409] }, async (page) => {
    const items = vectors(300, 8).map((item) => ({ ...item, payload: { ward: 7 } }));
    await upload(page, `\ufeff${lines(items).join("\r\n\r\n")}\r\n`);
    await fill(page, "Radius", "0.2");
    await fill(page, "Goal for recall (%)", "60");
    const sent = await plot(page);
    assert.equal(sent.min_recall, 0.6);
    const contents = items.map(({ vector }) => ({ vector }));
    assert.deepEqual(lines(sent.items).sort(), lines(contents).sort());

    const slider = page.getByRole("slider", { name: "Epsilon" });
    await slider.waitFor();
    const { curve, measured, verdict } = (await lastJob()).result;
    await sees(page, verdict);
    assert.equal(await shownEpsilon(page), measured.epsilon);
    await assertAccessible(page);

    const epsilons = [...new Set([...curve, measured].map((it) => it.epsilon))].sort(
      (a, b) => a - b,
    );
    await page.getByText("Every point, as a table").click();
    const rows = await rowsOf(page, "Points of the curve");
    assert.deepEqual(
      rows.map((row) => Number(row[0].replace(",", ""))),
      epsilons,
    );
    for (const [key, at] of [
      ["End", -1],
      ["ArrowRight", -1],
      ["ArrowLeft", -2],
      ["Home", 0],
      ["ArrowUp", 1],
    ]) {
      await slider.press(key);
      assert.equal(await shownEpsilon(page), epsilons.at(at), key);
      assert.deepEqual(await page.getByRole("definition").allTextContents(), rows.at(at));
    }
    await slider.scrollIntoViewIfNeeded();
    const dot = await page.locator("svg .recall circle").nth(3).boundingBox();
    await page.mouse.click(dot.x + dot.width / 2, dot.y + dot.height / 2);
    assert.equal(await slider.getAttribute("aria-valuenow"), String(epsilons[3]));

    await fill(page, "Name", "notes");
    await press(page, "Create collection");
    await seesError(page, "409 settings_conflict");
    const { dim, privacy } = await create(page, "tuned");
    assert.deepEqual(
      [dim, privacy.mode, privacy.epsilon, privacy.radius],
      [8, "noise", epsilons[3], 0.2],
    );

    await follow(page, "Choose an epsilon");
    await slider.waitFor();
    assert.equal(await shownEpsilon(page), epsilons[3]);
  }));

test("stored items are a sample where they are kept, also in the dark on a narrow screen", () =>
  open({ colorScheme: "dark", viewport: { width: 320, height: 700 } }, async (page) => {
    const source = page.getByLabel("Sample from");
    await source.selectOption("notes");
    assert.deepEqual(await source.locator("option").allTextContents(), [
      "A file",
      "Collection notes",
    ]);
    await fill(page, "Typical size", "16");
    assert.equal((await plot(page)).items.length, 200);
    await page.getByRole("slider").waitFor();
    await assertAccessible(page);
    const { kind, shingle, typical_size } = await create(page, "noisy-notes");
    assert.deepEqual([kind, shingle, typical_size], ["text", { unit: "word", size: 2 }, 16]);
  }));

test("the settings follow the kind of record in the file", async () => {
  const packed = (at) => Buffer.from(new Float32Array([1, at, 2, 3, 5]).buffer).toString("base64");
  for (const [content, expected] of [
    [(at) => ({ set: words(at) }), { kind: "set" }],
    [(at) => ({ vector_b64: packed(at) }), { kind: "vector", dim: 5 }],
    [
      (at) => ({ fields: { [at ? "town" : "street"]: words(at)[0] } }),
      { fields: ["street", "town"] },
    ],
  ]) {
    await open({}, async (page) => {
      await upload(page, lines(many(content)).join("\n"));
      await fill(page, "Goal for recall (%)", "20");
      await plot(page);
      const settings = await shownSettings(page);
      assert.deepEqual(settings, { ...settings, ...expected });
    });
  }
});

test("a goal that no epsilon meets still gives a curve", () =>
  open({}, async (page) => {
    await upload(page, lines(vectors(200, 8)).join("\n"));
    await fill(page, "Radius", "1000");
    await plot(page);
    await sees(page, "No epsilon reaches");
    assert.equal(await shownEpsilon(page), (await lastJob()).result.curve[0].epsilon);
  }));

test("a long file is sampled throughout, and its job can be cancelled", () =>
  open({}, async (page) => {
    const items = Array.from({ length: 20000 }, (_, at) => ({ set: [at, ...words(at)] }));
    await upload(page, lines(items).join("\n"));
    // The job must still be running when it is cancelled, so it gets large sketches.
    await fill(page, "Typical size", "1024");
    const drawn = new Set((await plot(page)).items.map((item) => item.set[0]));
    await press(page, "Cancel");
    await sees(page, "The tuning was cancelled");
    assert.equal((await lastJob()).state, "cancelled");
    assert.equal(drawn.size, 5000);
    // The standard deviation is 31.
    assert(Math.abs([...drawn].filter((at) => at >= 10000).length - 2500) < 300);
  }));

test("a bad sample gets its cause, and the line", () =>
  open({ refusals: [422] }, async (page) => {
    await press(page, "Plot the curve");
    await seesError(page, "Choose a file");
    const good = lines(vectors(250, 8));
    for (const [content, cause] of [
      ["\n\n", "The file has no records"],
      ["id,vector\n1,2\n", "Line 1 is not JSON"],
      [`${good[0]}\n\n{"id": 3}`, "Line 3 must have exactly one of"],
      [Buffer.from(`\ufeff${good[0]}`, "utf16le"), "cannot be read as UTF-8"],
    ]) {
      await upload(page, content);
      await seesError(page, cause);
    }
    for (const [content, cause] of [
      [good.slice(0, 50), "a sample of 50 is too small"],
      [good.with(99, '{"vector": [1, 2]}'), "Line 100, vector: has 2 coordinates"],
    ]) {
      await upload(page, content.join("\n"));
      await page.getByLabel("Radius").waitFor();
      assert.equal(await page.getByRole("alert").count(), 0);
      await plot(page);
      await seesError(page, cause);
    }
  }));
