// Asks for the API key, and shows the page that the URL's fragment names.

import { isProblem, keys, listCollections } from "./api.js";
import { collectionList, collectionPage, noCollections } from "./collections.js";
import { card, el, errorBox, fill, keyForm, note } from "./dom.js";
import { tuningPage } from "./tuning.js";

const [main, sidebar, forget] = ["main", "sidebar", "forget"].map(
  (id) => /** @type {HTMLElement} */ (document.getElementById(id)),
);

/** It is kept while other pages are shown, since its job can take minutes. */
let tuning = tuningPage();
/** @type {Awaited<ReturnType<typeof collectionPage>> | undefined} */
let shown;
/** Counts the loads, so that a slow one cannot replace a later one. */
let latest = 0;

/** The fragment is `#/tuning` or `#/collections/NAME/TAB`. */
function route() {
  const [, section, name, tab] = location.hash.split("/");
  return { isTuning: section === "tuning", name, tab };
}

function signIn() {
  const hint = "The admin key, or a scoped key.";
  const form = keyForm("API key", hint, async (key) => {
    keys.api = key;
    await listCollections().catch((error) => {
      keys.api = "";
      throw error;
    });
    tuning = tuningPage();
    await load();
    main.focus();
  });
  sidebar.hidden = true;
  fill(main, el("h1", {}, "Sign in"), card("This server needs an API key", form));
  form.querySelector("input")?.focus();
}

/**
 * @param {import("./api.js").Listed[]} collections
 * @param {string | undefined} current
 */
function showSidebar(collections, current) {
  const refresh = el("button", { type: "button", id: "refresh" }, "Refresh");
  refresh.addEventListener("click", async () => {
    await load();
    document.getElementById("refresh")?.focus();
  });
  const tuningLink = el(
    "a",
    { href: "#/tuning", "aria-current": route().isTuning && "page" },
    el("strong", {}, "Choose an epsilon"),
    el("small", {}, "Plot privacy against accuracy"),
  );
  fill(
    sidebar,
    el("div", { class: "heading" }, el("h2", {}, "Collections"), refresh),
    collectionList(collections, current),
    tuningLink,
  );
  sidebar.hidden = false;
}

async function load() {
  const turn = ++latest;
  shown = undefined;
  try {
    const collections = await listCollections();
    if (turn !== latest) return;
    const { isTuning, name = collections[0]?.name } = route();
    const collection = collections.find((it) => it.name === name);
    showSidebar(collections, isTuning ? undefined : name);
    if (isTuning) {
      tuning.offer(collections);
      fill(main, tuning.element);
    } else if (collection) {
      fill(main, note("Loading…"));
      const page = await collectionPage(collection, () => load().then(() => main.focus()));
      if (turn !== latest) return;
      shown = page;
      page.select(route().tab);
      fill(main, page.element);
    } else if (collections.length === 0) {
      fill(main, noCollections());
    } else {
      fill(main, el("h1", {}, "No such collection"), note("Pick one from the list."));
    }
  } catch (error) {
    if (turn !== latest) return;
    if (isProblem(error, "unauthorized")) signIn();
    else fill(main, el("h1", {}, "This page could not be loaded"), errorBox(error));
  }
  forget.hidden = !keys.api && keys.owners.size === 0;
  document.title = `${main.querySelector("h1")?.textContent} · nearveil`;
}

addEventListener("hashchange", async () => {
  const { name, tab } = route();
  if (shown && shown.name === name) return shown.select(tab);
  await load();
  if (!main.contains(document.activeElement)) main.focus();
});
// Reloading also drops every record that the keys had opened.
forget.addEventListener("click", () => location.reload());
load();
