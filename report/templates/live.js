// The live view. It asks whether the page has changed, and then edits only what differs, so that
// what the reader has typed, selected, focused, opened or scrolled to stays as it is.
const POLL = 350;
const SLOWEST = 30_000;
const BEHIND = 1000;
const READERS_OWN = ".filters, .refusal, .anyway";

// Siblings are paired by these. A text goes with the element before it.
function keysOf(nodes) {
  const seen = new Map();
  let before = "";
  return nodes.map((node) => {
    if (!(node instanceof Element)) return `${before} text`;
    const title = node.matches("tr, .cause") ? one("th, h4", node)?.textContent : "";
    const link = node.getAttribute("href")?.replace(/&.*/, "");
    const kind = node.id || [node.nodeName, node.classList[0], title, link].join();
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return (before = `${kind} ${seen.get(kind)}`);
  });
}

function update(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches(READERS_OWN)) return;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [had, wanted] = [[...old.childNodes], [...fresh.childNodes]];
  const byKey = new Map(keysOf(had).map((key, place) => [key, had[place]]));
  const nodes = keysOf(wanted).map((key, place) => {
    const kept = byKey.get(key);
    return kept?.nodeName === wanted[place].nodeName ? kept : wanted[place];
  });
  const staying = new Set(nodes);
  for (const node of had) if (!staying.has(node)) node.remove();
  // Moving a node would take the focus and the selection from it, so its siblings move instead.
  const inUse = (node) => node.contains(document.activeElement) || getSelection().containsNode(node, true);
  let next = old.firstChild;
  nodes.forEach((node, place) => {
    const isKept = node !== wanted[place];
    const isAhead = isKept && next?.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (node === next || (isAhead && inUse(node))) next = node.nextSibling;
    else old.insertBefore(node, next);
    if (isKept) update(node, wanted[place]);
  });
}

// A half-typed answer outlasts a reload, a new sign-in, and the step from the list to its run.
function draft(box, text) {
  try {
    if (text === undefined) box.value ||= sessionStorage.getItem(box.id) ?? "";
    else if (text) sessionStorage.setItem(box.id, text);
    else sessionStorage.removeItem(box.id);
  } catch {
    // Without storage, it lasts as long as the page.
  }
}

function show(page) {
  const atEnd = scrollY > 0 && innerHeight + scrollY >= root.scrollHeight - 4;
  const busy = document.activeElement.matches("input, textarea") || String(getSelection());
  const following = atEnd && !busy && one("#shown-run .steering");
  update(one("main"), one("main", page));
  document.title = page.title;
  applyFilters();
  for (const box of all("textarea")) draft(box);
  if (following) scrollTo(0, root.scrollHeight);
}

let confirmed = new Date();
let lost = false;

function showPulse() {
  const behind = Date.now() - confirmed > BEHIND;
  const time = confirmed.toLocaleTimeString();
  const said = lost ? "Not connected" : behind ? `As of ${time}` : "Live";
  if (one("#pulse").textContent === said) return;
  one("#pulse").textContent = said;
  one("#pulse").className = `badge ${lost ? "fail" : behind ? "caution" : "open"}`;
  one("#lost").hidden = !lost;
  one("#lost time").textContent = time;
}

let asked = 0;
let answered = 0;

async function refresh() {
  const [turn, began] = [++asked, new Date()];
  let response, text;
  try {
    const query = `${location.search || "?"}&since=${one("main").dataset.stamp}`;
    response = await fetch(query, { signal: AbortSignal.timeout(120_000) });
    text = await response.text();
  } catch {
    response = null;
  }
  if (turn < answered) return;
  answered = turn;
  if (response?.status === 401) return location.reload();
  const page = response && text && new DOMParser().parseFromString(text, "text/html");
  const isOurs = page && one("main[data-stamp]", page);
  lost = !(isOurs || response?.status === 204);
  if (!lost) confirmed = began;
  if (isOurs) show(page);
  showPulse();
}

async function follow() {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
  } finally {
    // A large folder is asked less often, so that watching it never keeps the server busy.
    setTimeout(follow, Math.max(POLL, Math.min(SLOWEST, 3 * (performance.now() - began))));
  }
}

function post(form, action, body) {
  return fetch(`${form.dataset.run}&action=${action}`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-lostreply-key": one("main").dataset.key },
    body: JSON.stringify(body),
  }).catch(() => null);
}

const sending = new Set();

async function act(form, button) {
  const { action } = button.dataset;
  const body = {
    ...Object.fromEntries(new FormData(form)),
    on: button.value === "on" || button.getAttribute("aria-checked") === "false",
    warn: !button.matches(".anyway"),
  };
  let response = await post(form, action, body);
  if (response?.status === 403) {
    // The server has restarted, and its new key comes with a whole page.
    one("main").dataset.stamp = "";
    await refresh();
    response = await post(form, action, body);
  }
  if (response?.status === 401) return location.reload();
  const refusal = response ? await response.text() : "The server did not answer. Try again when this page is live.";
  one(".refusal", form).textContent = response?.ok ? "" : refusal;
  for (const each of all(".anyway", form)) each.hidden = response?.status !== 428;
  if (response?.status === 428) one("textarea", form)?.focus();
  if (response?.ok && action === "rule") form.reset();
  if (response?.ok && action === "finish") {
    for (const box of all("textarea", form)) draft(box, "");
    if (!one("#shown-run")) return location.assign(form.dataset.run);
  }
  await refresh();
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!submitter?.dataset.action) return;
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  one(".refusal", form).textContent = "";
  root.classList.add("waiting");
  try {
    await act(form, submitter);
  } finally {
    sending.delete(form);
    root.classList.toggle("waiting", sending.size > 0);
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches("textarea")) return;
  draft(target, target.value);
  one(".refusal", target.form).textContent = "";
  one(".anyway", target.form).hidden = true;
});

if (one("#pulse")) {
  for (const box of all("textarea")) draft(box);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  setInterval(showPulse, 200);
  follow();
}
