// Picks the view that the address names, and keeps it current.

import { ask } from "./api.js";
import { byId, el, redraw } from "./dom.js";
import { findings } from "./findings.js";
import { moment } from "./format.js";
import { follow, reportDrawn } from "./live.js";
import { overview } from "./overview.js";
import { pipeline } from "./pipeline.js";
import { DEFAULT_RANGE, conditions, go, here, link, linkTo } from "./place.js";
import { session } from "./session.js";
import { sessions } from "./sessions.js";

const VIEWS = new Map(Object.entries({ overview, sessions, session, findings, pipeline }));
const TABS = ["Overview", "Sessions", "Findings", "Pipeline"];
const RANGES = ["15m", "1h", "6h", "24h", "7d", "30d"];
/** Ages and time ranges move even when nothing happens. */
const QUIET_REFRESH_MS = 15000;

/** @type {import("./api.js").View} */
let view;
let lastId = 0;
let outdated = false;
let refreshing = false;

/** One question at a time, and the slower its answer, the longer the pause after it. */
async function refresh() {
  outdated = true;
  if (refreshing || document.hidden) return;
  const [asked, upTo, started] = [view, lastId, performance.now()];
  [outdated, refreshing] = [false, true];
  try {
    await asked.refresh();
    byId("trouble").hidden = true;
    if (!asked.take) reportDrawn(upTo);
  } catch (error) {
    byId("trouble").hidden = false;
    byId("trouble").textContent = error instanceof TypeError ? "The daemon does not answer. Run `hooktel open` to start it." : String(error);
  }
  setTimeout(() => {
    if (asked !== view) return;
    refreshing = false;
    if (outdated) refresh();
  }, Math.max(asked.pace, 4 * (performance.now() - started)));
}

function filters() {
  const [since, until] = [here().get("since") ?? DEFAULT_RANGE, here().get("until")];
  const range = (/** @type {string} */ age) => el("a", { href: link({ since: age, until: null }), "aria-current": age === since && !until && "true" }, age);
  const chip = (/** @type {string} */ words, /** @type {Record<string, null>} */ removed) =>
    el("a", { class: "chip clip", href: link(removed), "aria-label": `Remove the filter ${words}` }, `${words}  ×`);
  const exact = !Number.isNaN(Date.parse(since)) && !Number.isNaN(Date.parse(until ?? ""));
  return [
    el("div", { class: "ranges", role: "group", "aria-label": "Time range" }, RANGES.map(range)),
    !!until && chip(exact ? `${moment(since)} to ${moment(until)}` : `${since} to ${until}`, { since: null, until: null }),
    ...conditions().map(([name, value]) => chip(`${name} = ${value}`, { [name]: null })),
  ];
}

function open() {
  const name = here().get("view") ?? "overview";
  const tab = (/** @type {string} */ title) =>
    el("a", { href: linkTo(title.toLowerCase()), "aria-current": title.toLowerCase().startsWith(name) && "page" }, title);
  redraw(byId("views"), ...TABS.map(tab));
  redraw(byId("filters"), ...(name === "pipeline" || name === "session" ? [] : filters()));
  const fromKeyboard = byId("main").contains(document.activeElement);
  view = (VIEWS.get(name) ?? overview)();
  byId("main").replaceChildren(view.element);
  if (fromKeyboard) (byId("filters").querySelector(/** @type {"a"} */ ("a.chip:last-child")) ?? byId("views").querySelector(/** @type {"a"} */ ("[aria-current]")))?.focus();
  refreshing = false;
  refresh();
}

// The code or token has bought a session; it should not stay in the history or in a copied address.
history.replaceState(null, "", link({ code: null, token: null }));
addEventListener("popstate", open);
addEventListener("click", (click) => {
  const anchor = click.target instanceof Element && click.target.closest("a");
  if (!anchor || click.ctrlKey || click.metaKey || click.shiftKey) return;
  click.preventDefault();
  anchor.closest("dialog")?.close();
  // The search may have changed since the link was drawn.
  const [address, search] = [new URL(anchor.href), here().get("q")];
  if (search && address.searchParams.get("view") === here().get("view")) address.searchParams.set("q", search);
  else address.searchParams.delete("q");
  go(address.href);
});
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, QUIET_REFRESH_MS);
open();
follow((events, resumed) => {
  lastId = events.at(-1)?.id ?? lastId;
  view.take?.(events);
  if (events.length || resumed) refresh();
});
ask("pipeline").then((answer) => (byId("sample").hidden = !answer.sample));
