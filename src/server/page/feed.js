// The live feed. It holds a fixed number of rows and draws once a frame, however fast records come.

import { ask } from "./api.js";
import { showDetail } from "./detail.js";
import { el, empty } from "./dom.js";
import { clock, duration } from "./format.js";
import { reportDrawn } from "./live.js";
import { conditions, here, link, question } from "./place.js";

/** @typedef {import("./api.js").Event} Event */

const ROWS = 200;
const SEARCH_DELAY_MS = 200;
const LABELS = new Map(Object.entries({ UserPromptSubmit: "Prompt", ModelRequest: "Model", TurnSummary: "Turn", PermissionRequest: "Permission" }));

/** @param {Event} event */
function row(event) {
  const subject = event.bash_cli ?? event.mcp_server ?? event.skill ?? event.subagent_type ?? event.tool_name;
  const isCall = event.tool_type && event.outcome;
  const label = isCall ? subject : event.event_type === "PreToolUse" ? `▸ ${subject}` : (LABELS.get(event.event_type) ?? event.event_type);
  const words = event.summary ?? event.message ?? event.label ?? event.error ?? (event.event_type === "ModelRequest" ? event.model : subject);
  const troubled = event.outcome && !["ok", "unknown"].includes(event.outcome);
  const ms = event.duration_ms ?? event.turn_wall_ms;
  const button = el(
    "button",
    { "data-id": String(event.id), title: `${event.event_type} ${event.agent_tool ?? ""}` },
    el("time", { class: "quiet" }, clock(event.timestamp)),
    el("span", { class: isCall ? "clip" : "clip quiet" }, label),
    el("span", { class: `clip${event.tool_type ? " mono" : ""}${event.event_type === "PreToolUse" ? " quiet" : ""}` }, words),
    el("span", { class: "quiet" }, troubled && el("span", { class: event.outcome === "error" ? "bad" : "warn" }, `${event.outcome} `), ms !== undefined && duration(ms)),
  );
  button.onclick = () => showDetail(event);
  return el("li", {}, button);
}

/** The same test as the daemon's, for records that come over the stream. */
function matcher() {
  const [wanted, needle] = [conditions(), here().get("q")?.toLowerCase()];
  const [since, until] = ["since", "until"].map((name) => (/^\d{4}-/.test(here().get(name) ?? "") ? Date.parse(here().get(name) ?? "") : NaN));
  return (/** @type {Event} */ event) =>
    !(event.imported || event.timestamp < since || event.timestamp >= until) &&
    wanted.every(([name, value]) => String(event[name] ?? "") === value) &&
    (!needle || Object.entries(event).some(([name, value]) => name !== "time" && typeof value === "string" && value.toLowerCase().includes(needle)));
}

export function feed() {
  const search = el("input", { type: "search", placeholder: "Search", "aria-label": "Search the feed", value: here().get("q") ?? "" });
  const pause = el("button", { "aria-pressed": "false" }, "Pause");
  const [list, nothing] = [el("ol"), empty("No event matches yet. New ones appear here as they happen.")];
  /** @type {Event[]} */
  let waiting = [];
  let [matches, loadedUpTo, seenUpTo, held, loads, frame, typing, paused] = [matcher(), Infinity, 0, 0, 0, 0, 0, false];

  function draw() {
    frame = 0;
    pause.textContent = paused ? `Resume${held ? ` (${held} new)` : ""}` : "Pause";
    if (paused || loadedUpTo === Infinity) return;
    list.prepend(...waiting.filter((event) => event.id > loadedUpTo).reverse().map(row));
    [waiting, held] = [[], 0];
    while (list.children.length > ROWS) list.lastChild?.remove();
    nothing.hidden = list.children.length > 0;
    reportDrawn(seenUpTo);
  }

  async function load() {
    const mine = ++loads;
    [matches, loadedUpTo, waiting] = [matcher(), Infinity, []];
    /** @type {{last_id: number, records: Event[]}} */
    const answer = await ask("feed", question(true));
    if (mine !== loads) return;
    list.replaceChildren(...answer.records.reverse().map(row));
    [loadedUpTo, seenUpTo] = [answer.last_id, Math.max(seenUpTo, answer.last_id)];
    draw();
  }

  pause.onclick = () => {
    paused = !paused;
    pause.setAttribute("aria-pressed", String(paused));
    draw();
  };
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      history.replaceState(null, "", link({ q: search.value || null }));
      load();
    }, SEARCH_DELAY_MS);
  };
  nothing.hidden = true;
  return {
    element: el("section", { class: "card feed" }, el("div", { class: "row" }, el("h2", {}, "Feed"), search, pause), list, nothing),
    ensureLoaded: () => (loadedUpTo === Infinity ? load() : undefined),
    take(/** @type {Event[]} */ events) {
      const matching = events.filter(matches);
      waiting = [...waiting, ...matching].slice(-ROWS);
      [held, seenUpTo] = [held + matching.length, events.at(-1)?.id ?? seenUpTo];
      frame ||= requestAnimationFrame(draw);
    },
  };
}
