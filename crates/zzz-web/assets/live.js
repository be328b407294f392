// Keeps a page up to date, sends its forms without leaving it, and heeds the keys. Every page can be used without this.
// It makes no markup of its own: all HTML comes from the server, which has escaped it.

/** Older output is dropped from the page past this many characters. */
const MAX_LOG_CHARS = 1_000_000;
const RETRY_MS = 1000;
/** The server sends something every five seconds. */
const SILENCE_MS = 15_000;
const TOAST_MS = 5000;

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} selector */
const boxes = (selector) => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll(`input${selector}`)]);

/** @param {string} html */
function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * Makes `old` like `fresh`, keeping the nodes that it can, so that focus and scrolling are kept too.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    if (!old.hasAttribute("data-keep")) morphChildren(old, fresh);
  } else if (old.nodeValue !== fresh.nodeValue) {
    old.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function morphChildren(old, fresh) {
  /** @param {Node} node */
  const key = (node) =>
    node instanceof Element ? `${node.nodeName}#${node.getAttribute("id") ?? node.getAttribute("formaction")}` : "";
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of old.childNodes) (spare.get(key(node)) ?? spare.set(key(node), []).get(key(node)))?.push(node);
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = spare.get(key(node))?.shift();
    if (twin) morph(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** @type {EventSource | undefined} */
let events;
/** The log that those events are for. */
let followed = "";
/** @type {{title: string, html: string} | undefined} */
let pending;

const logSource = () => document.getElementById("log")?.dataset.source ?? "";

/** @param {"live" | "held" | "offline"} state */
function pulse(state) {
  if (root.dataset.link !== state) part("pulse").textContent = root.dataset.link = state;
}

/** Rows stay where they are while some are picked. */
function catchUp() {
  if (root.dataset.link === "offline") return;
  const isHeld = boxes("[name=it]:checked").length > 0;
  pulse(isHeld ? "held" : "live");
  if (isHeld || !pending) return;
  document.title = pending.title;
  morphChildren(part("main"), parse(pending.html));
  pending = undefined;
  if (logSource() === followed) return;
  document.getElementById("log")?.replaceChildren();
  connect();
}

/** @param {Node | string} message */
function goOffline(message) {
  pulse("offline");
  // A page that could not be loaded says so itself.
  part("lost").replaceChildren(document.querySelector(".notice") ? "" : message);
}

/** Output has been passed over, so as not to replace what is being read. */
let isLogBehind = false;

/** @param {HTMLElement} log */
const isAtEndOf = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 40;

/** @param {{is_fresh: boolean, lines: string, open: string}} more */
function showOutput(more) {
  const log = document.getElementById("log");
  if (!log) return;
  const isAtEnd = isAtEndOf(log);
  isLogBehind ||= !isAtEnd && (more.is_fresh || (log.textContent?.length ?? 0) + more.lines.length > MAX_LOG_CHARS);
  if (isLogBehind) return;
  if (more.is_fresh) log.replaceChildren();
  else log.lastChild?.remove();
  for (const html of more.lines ? [more.lines, more.open] : [more.open]) {
    log.appendChild(document.createElement("span")).append(parse(html));
  }
  let excess = (log.textContent?.length ?? 0) - MAX_LOG_CHARS;
  while (excess > 0 && log.firstChild) excess -= log.removeChild(log.firstChild).textContent?.length ?? 0;
  if (isAtEnd) log.scrollTop = log.scrollHeight;
}

let silenceTimer = 0;

function disconnect() {
  clearTimeout(silenceTimer);
  events?.close();
  events = undefined;
}

/** @param {boolean} isRefused */
async function reconnect(isRefused) {
  goOffline("Lost zzz web. What is below may be out of date. Trying again…");
  // It may have been started again, with another token.
  const answer = isRefused ? await fetch("/live", { method: "HEAD" }).catch(() => undefined) : undefined;
  if (answer?.status === 401) location.reload();
  else connect();
}

/** A browser has few connections to a host, so a tab that is hidden gives its own up. */
function connect() {
  disconnect();
  if (document.hidden || location.pathname.startsWith("/act/")) return;
  followed = logSource();
  isLogBehind = false;
  const source = new EventSource(`/live?${new URLSearchParams({ page: location.pathname + location.search, log: followed })}`);
  events = source;
  const expectMore = () => {
    clearTimeout(silenceTimer);
    silenceTimer = setTimeout(() => reconnect(false), SILENCE_MS);
  };
  expectMore();
  for (const name of ["page", "log", "lost", "beat"]) source.addEventListener(name, expectMore);
  source.addEventListener("page", ({ data }) => {
    pending = JSON.parse(data);
    part("lost").replaceChildren();
    if (root.dataset.link === "offline") pulse("live");
    countPicked();
  });
  source.addEventListener("log", ({ data }) => showOutput(JSON.parse(data)));
  source.addEventListener("lost", ({ data }) => goOffline(parse(JSON.parse(data).html)));
  source.addEventListener("error", () => {
    const isRefused = source.readyState === EventSource.CLOSED;
    disconnect();
    silenceTimer = setTimeout(() => reconnect(isRefused), RETRY_MS);
  });
}

let toastTimer = 0;

/**
 * @param {Node | string} message
 * @param {"running" | "succeeded" | "failed"} state
 */
function toast(message, state) {
  const box = part("toast");
  box.replaceChildren(message);
  box.dataset.state = state;
  clearTimeout(toastTimer);
  if (state === "succeeded") toastTimer = setTimeout(() => box.replaceChildren(), TOAST_MS);
}

function countPicked() {
  const count = boxes("[name=it]:checked").length;
  const isEvery = count > 0 && count === boxes("[name=it]").length;
  for (const box of boxes("[data-every]")) box.checked = isEvery;
  for (const box of boxes("[name=all]")) box.checked &&= isEvery;
  for (const output of document.querySelectorAll(".bulk output")) output.textContent = `${count} picked`;
  catchUp();
}

/** @param {boolean} isPicked */
function pickAll(isPicked) {
  for (const box of boxes("[name=it]")) box.checked = isPicked;
  countPicked();
}

/** @param {SubmitEvent} event */
async function submit(event) {
  const { target: form, submitter: button } = event;
  if (!(form instanceof HTMLFormElement && form.method === "post" && button instanceof HTMLButtonElement)) return;
  event.preventDefault();
  if (button.hidden) return;
  const isOwn = button.hasAttribute("formaction");
  const isBulk = button.closest(".bulk") !== null;
  const isWide = isBulk && boxes("[name=all]:checked").length > 0;
  const question = isWide ? `${button.textContent} every job that matches, on all pages?` : button.dataset.confirm;
  if (question && !confirm(question)) return;
  const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  if (isBulk) pickAll(false);
  toast("Working…", "running");
  try {
    const answer = await fetch(isOwn ? button.formAction : form.action, { method: "POST", body });
    const outcome = parse(await answer.text()).getElementById("outcome");
    toast(outcome ?? `That was refused, with status ${answer.status}.`, answer.ok ? "succeeded" : "failed");
  } catch {
    toast("There was no answer, so it may or may not have been done.", "failed");
  }
}

/** @param {number} step */
function moveBy(step) {
  const rows = [...document.querySelectorAll("main tbody tr")].filter((row) => row.querySelector("a, input"));
  const row = rows[rows.findIndex((it) => it.contains(document.activeElement)) + step] ?? rows.at(step > 0 ? -1 : 0);
  /** @type {HTMLElement | null | undefined} */ (row?.querySelector(".open") ?? row?.querySelector("a, input"))?.focus();
}

/** @type {Record<string, () => void>} */
const KEYS = {
  "/": () => (boxes("[type=search]")[0] ? boxes("[type=search]")[0].select() : location.assign("/jobs#find")),
  j: () => moveBy(1),
  k: () => moveBy(-1),
  x: () => document.activeElement?.closest("tr")?.querySelector("input")?.click(),
  "?": () => part("keys").togglePopover(),
};
let lastKey = "";

/** @param {KeyboardEvent} event */
function press(event) {
  const { key, target } = event;
  const isTyping = target instanceof Element && target.matches("select, input:not([type=checkbox])");
  if (key === "Escape") {
    pickAll(false);
    part("toast").replaceChildren();
  }
  if (key === "Enter" && target instanceof HTMLInputElement && target.name === "it") {
    /** @type {HTMLElement | null | undefined} */ (target.closest("tr")?.querySelector(".open"))?.click();
  }
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const section = [...document.querySelectorAll("a")].find((link) => lastKey === "g" && link.dataset.key === key);
  lastKey = key;
  const action = section ? () => section.click() : KEYS[key];
  if (!action) return;
  event.preventDefault();
  action();
}

function switchTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const [usual, other] = prefersDark ? ["dark", "light"] : ["light", "dark"];
  root.dataset.theme = (root.dataset.theme || usual) === usual ? other : "";
  localStorage.setItem("theme", root.dataset.theme);
}

addEventListener("DOMContentLoaded", () => {
  addEventListener("submit", submit);
  addEventListener("keydown", press);
  addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.matches("[data-every], [name=all]:checked")) pickAll(target.checked);
    else countPicked();
  });
  const onScroll = (/** @type {Event} */ { target }) => {
    if (isLogBehind && target instanceof HTMLPreElement && target.id === "log" && isAtEndOf(target)) connect();
  };
  addEventListener("scroll", onScroll, true);
  addEventListener("pagehide", disconnect);
  addEventListener("pageshow", connect);
  document.addEventListener("visibilitychange", connect);
  part("theme").hidden = false;
  part("theme").addEventListener("click", switchTheme);
  part("toast").addEventListener("click", () => part("toast").replaceChildren());
  document.getElementById("log")?.scrollTo(0, Number.MAX_SAFE_INTEGER);
  document.querySelector("header [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
});
