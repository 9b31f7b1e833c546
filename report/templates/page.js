"use strict";
// Conveniences only: filters, keys and the theme. Every page and link works without this.
const root = document.documentElement;
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const isShown = (element) => element.offsetParent !== null;
const isKept = (element) => !element.closest("[hidden]");
const currentPage = () => one(":target")?.closest(".page");
root.classList.add("scripted");

function setTheme(theme) {
  try {
    if (theme) localStorage.setItem("lostreply-theme", theme);
    theme = localStorage.getItem("lostreply-theme");
  } catch {
    // A sandboxed preview has no storage; the choice then lasts as long as the page.
  }
  if (theme) root.dataset.theme = theme;
}

// The filters' home is the address, as ?q=WORDS&show=OUTCOME. The controls only show and edit it.
const CONTROLS = { q: "#filter-text", show: "#filter-outcome" };
let filters = {};
let hasAddress = true;

function withFilters(query) {
  // The other parts are left as they are: a run's name need not be UTF-8.
  const others = query.slice(1).split("&").filter((part) => part && !/^(q|show)=/.test(part));
  const own = new URLSearchParams(Object.entries(filters).filter(([, value]) => value));
  return `?${[...others, String(own)].filter(Boolean).join("&")}`;
}

function readFilters() {
  const query = new URLSearchParams(location.search);
  filters = { q: query.get("q") ?? "", show: query.get("show") ?? "" };
  if (!["pass", "fail", "inconclusive"].includes(filters.show)) filters.show = "";
  applyFilters();
}

function setFilters(changed) {
  Object.assign(filters, changed);
  const address = new URL(location);
  address.search = withFilters(location.search).slice(1);
  try {
    history.replaceState(null, "", address);
  } catch {
    hasAddress = false; // In a sandboxed preview, the filters last as long as the page.
  }
  applyFilters();
}

// `data-filter` holds a row's own words. `data-found` holds those of one of its cells, and on the
// row those of all of them.
function applyFilters() {
  for (const link of all('a[href^="?"]')) link.setAttribute("href", withFilters(link.search) + link.hash);
  for (const each of all("[data-run]")) each.dataset.run = withFilters(each.dataset.run);
  if (!one(CONTROLS.q)) return;
  for (const [name, control] of Object.entries(CONTROLS)) {
    if (one(control).value !== filters[name]) one(control).value = filters[name];
  }
  const plain = (text) => text.toLowerCase().replaceAll("_", " ");
  const words = filters.q.split(/\s+/).filter(Boolean).map(plain);
  const fits = (own, { found = "", outcomes }) =>
    (!filters.show || outcomes.split(" ").includes(filters.show)) &&
    words.every((word) => plain(`${own} ${found}`).includes(word));
  for (const each of all("[data-filter]")) {
    each.hidden = !fits(each.dataset.filter, each.dataset);
    for (const cell of all("[data-outcomes]", each)) cell.hidden = !fits(each.dataset.filter, cell.dataset);
  }
  for (const part of all("[data-filtered]")) part.hidden = !one("[data-filter]:not([hidden])", part);
  const rows = all("tr[data-filter]");
  const filtering = Boolean(words.length || filters.show);
  const figures = one(".tile") ? " Figures are not filtered." : "";
  one("#filter-count").textContent = filtering ? `${rows.filter(isKept).length} of ${rows.length} rows.${figures}` : "";
  one("#filter-clear").hidden = !filtering;
  // A grid is one stop for Tab, however many runs it has; the arrows move within it.
  for (const grid of all(".grid")) {
    for (const cell of all("a.cell", grid)) cell.tabIndex = -1;
    (all(".cells a.cell", grid).find(isKept) ?? one("a.cell", grid) ?? {}).tabIndex = 0;
  }
  showPosition();
}

function moveInGrid(cell, key) {
  const cellsOf = (row) => all("a.cell", row).filter(isShown);
  const row = cell.closest("tr");
  const step = key === "ArrowLeft" || key === "ArrowUp" ? -1 : 1;
  const place = cellsOf(row).indexOf(cell);
  let next = cellsOf(row)[place + step];
  if (key === "ArrowUp" || key === "ArrowDown") {
    const rows = all("tbody tr", row.closest("table")).filter((each) => cellsOf(each).length);
    const cells = cellsOf(rows[rows.indexOf(row) + step] ?? row);
    next = cells[Math.min(place, cells.length - 1)];
  }
  if (!next) return;
  cell.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

// The pages of the open one's kind that the filters keep, in the overview's order, and its place.
function sequence() {
  const id = currentPage()?.id ?? "";
  const links = id.startsWith("pair-") ? '.grid a[href^="#pair-"]' : ':is(.cells, .explored) a[href^="#run-"]';
  const pages = [...new Set(all(links).filter(isKept).map((link) => link.hash))];
  return [pages, pages.indexOf(`#${id}`)];
}

function move(step) {
  const [pages, place] = sequence();
  if (pages.length) location.hash = pages.at(place < 0 ? Math.min(step, 0) : (place + step) % pages.length);
}

function showPosition() {
  const page = currentPage();
  if (!page || !one(".position", page)) return;
  const [pages, place] = sequence();
  one(".position", page).textContent = place < 0 ? "" : `${place + 1} of ${pages.length}`;
  for (const button of all("[data-move]", page)) button.disabled = pages.length <= (place < 0 ? 0 : 1);
}

// Back on the overview, the reader is put where the page that they left is listed.
let cameFrom = null;

function returnFrom(address) {
  const wanted = address.replace(/:(call|late)-\d+$/, "").replace(/(\?.*run=.*)#.*/, "$1");
  const links = [cameFrom, ...all(".grid a"), ...all("#overview a")];
  links.find((link) => link?.href === wanted && isShown(link))?.focus();
}

document.addEventListener("click", ({ target }) => {
  if (target.id === "theme") {
    const dark = matchMedia("(prefers-color-scheme: dark)").matches;
    setTheme((root.dataset.theme ?? (dark ? "dark" : "light")) === "dark" ? "light" : "dark");
  }
  if (target.id === "filter-clear") setFilters({ q: "", show: "" });
  if (target.dataset?.move) move(Number(target.dataset.move));
  cameFrom = target.closest("#overview a") ?? cameFrom;
});

function edited({ target }) {
  for (const [name, control] of Object.entries(CONTROLS)) {
    if (target.matches(control) && target.value !== filters[name]) setFilters({ [name]: target.value });
  }
}
document.addEventListener("input", edited);
document.addEventListener("change", edited);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input, select, textarea")) {
    if (key !== "Escape" || event.isComposing) return;
    target.blur(); // Left to the browser, Esc would empty a search box.
  } else if (key.startsWith("Arrow") && target.matches(".grid a.cell")) moveInGrid(target, key);
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "Escape") all("a[rel=up]").find(isShown)?.click();
  else if (key === "/" && one(CONTROLS.q) && !currentPage()) one(CONTROLS.q).focus();
  else return;
  event.preventDefault();
});

addEventListener("popstate", () => hasAddress && readFilters());
addEventListener("hashchange", ({ oldURL }) => {
  showPosition();
  if (location.hash === "#top") returnFrom(oldURL);
});
addEventListener("pageshow", () => {
  readFilters();
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") returnFrom(document.referrer);
});

setTheme();
readFilters();
