// The list of collections, and the page of one.

import { isProblem, keys, needsOwnerKey, requestOf } from "./api.js";
import { assign, card, code, codeBlock, counted, el, keyForm, note } from "./dom.js";
import { leakagePanel } from "./leakage.js";
import { searchPanel } from "./search.js";

/** @import { Collection, Listed } from "./api.js" */

/** @param {Listed} collection */
function outline({ kind, privacy, count }) {
  const mode = privacy?.mode === "none" ? "unprotected" : privacy?.mode;
  return [kind, mode, count !== null && counted(count, "item")].filter(Boolean).join(" · ");
}

/** @param {Listed} collection */
function badge({ index: { state } }) {
  return state !== "ready" && el("span", { class: `badge ${state}` }, state);
}

/**
 * @param {Listed[]} collections
 * @param {string | undefined} current
 */
export function collectionList(collections, current) {
  const link = (/** @type {Listed} */ it) =>
    el(
      "a",
      { href: `#/collections/${it.name}`, "aria-current": it.name === current && "page" },
      el("strong", {}, it.name),
      badge(it),
      el("small", {}, outline(it)),
    );
  if (collections.length === 0) return note("None yet.");
  return el("ul", {}, ...collections.map((it) => el("li", {}, link(it))));
}

export function noCollections() {
  const curl = keys.api ? 'curl -H "Authorization: Bearer $KEY"' : "curl";
  const commands = `C=${location.origin}/v1/collections/baskets
${curl} -X PUT $C -d '{"kind": "set", "privacy": {"mode": "encrypted"}}'
${curl} $C/items -d '{"items": [
  {"id": "b1", "set": ["milk", "eggs", "flour"]},
  {"id": "b2", "set": ["milk", "coffee"]}]}'`;
  return el(
    "div",
    {},
    el("h1", {}, "No collections yet"),
    keys.api && note("Or none that this key may see. Creating one needs the scope admin."),
    card(
      "Create one from a terminal",
      el("p", {}, "This stores two baskets, encrypted. Then press Refresh."),
      codeBlock(commands),
      note("To load a file of your own, use ", code("nearveil import COLLECTION FILE"), "."),
    ),
    card(
      "Or start from your records",
      el(
        "p",
        {},
        el("a", { href: "#/tuning" }, "Plot privacy against accuracy"),
        " on a sample, and create a differentially private collection from the point you pick.",
      ),
    ),
  );
}

/** @param {Listed} collection */
function damagePanel({ name, index }) {
  const remedy =
    name === ".archive"
      ? "It holds the scoped keys and the jobs. Drop it with the admin key, and make the keys again."
      : "The other collections still serve. Drop this one, and restore a snapshot of it.";
  return card("Its files are damaged", codeBlock(index.damage ?? ""), el("p", {}, remedy));
}

/**
 * @param {Listed} collection
 * @param {() => Promise<void>} reload
 */
function ownerKeyPanel({ name }, reload) {
  const hint = "The 64 digits in its key file. It is sent to the server with each request.";
  const form = keyForm("Owner's key", hint, async (ownerKey) => {
    await requestOf("GET", name, "", { ownerKey });
    keys.owners.set(name, ownerKey);
    await reload();
  });
  return card("This collection needs its owner's key", form);
}

/** @param {Collection} collection */
function settingsPanel({ name, count, index, ...settings }) {
  const fixed = note("They are fixed for the collection's life.");
  return card("Settings", codeBlock(JSON.stringify(settings, null, 2)), fixed);
}

/**
 * @param {Collection} collection
 * @returns {Promise<[string, HTMLElement][]>}
 */
async function tabsOf(collection) {
  // The report needs `read`, so a refusal also tells the query box that it will get ranks only.
  const report = await requestOf("GET", collection.name, "/leakage").catch((error) => {
    if (isProblem(error, "wrong_collection_key")) keys.owners.delete(collection.name);
    if (!isProblem(error, "forbidden")) throw error;
  });
  return [
    ["Search", searchPanel(collection, report !== undefined)],
    ["Leakage", leakagePanel(report)],
    ["Settings", settingsPanel(collection)],
  ];
}

/**
 * @param {Listed} collection
 * @param {() => Promise<void>} reload
 */
export async function collectionPage(collection, reload) {
  const { name, index } = collection;
  const obstacle =
    index.state === "damaged"
      ? damagePanel(collection)
      : needsOwnerKey(collection) && ownerKeyPanel(collection, reload);
  const panels = obstacle ? [] : await tabsOf(/** @type {Collection} */ (collection));
  const tabs = panels.map(([label, panel]) => {
    const id = label.toLowerCase();
    return { id, panel, link: el("a", { href: `#/collections/${name}/${id}` }, label) };
  });
  const links = tabs.map((tab) => tab.link);
  const element = el(
    "div",
    {},
    el("div", { class: "title" }, el("h1", {}, name), badge(collection)),
    note(outline(collection)),
    index.state === "training" && note("Its index is being rebuilt. Searches work meanwhile."),
    obstacle || el("nav", { class: "tabs", "aria-label": "Views of the collection" }, ...links),
    ...tabs.map((tab) => tab.panel),
  );

  /** @param {string | undefined} id */
  function select(id) {
    const current = tabs.find((tab) => tab.id === id) ?? tabs[0];
    for (const tab of tabs) {
      tab.panel.hidden = tab !== current;
      assign(tab.link, { "aria-current": tab === current && "page" });
    }
  }
  return { name, element, select };
}
