// A session's turns, each on its own time scale. All are sketched, and the open one has a row for
// each of its steps.

import { chosen, link } from "../core/address.js";
import { clock, cost, counted, duration, exact, joined } from "../core/format.js";
import { replace } from "../core/navigation.js";
import { h } from "../core/render.js";
import { legend } from "../parts/meters.js";
import { cardWith, chooser, empty, outcomeWord, pager, rowList } from "../parts/widgets.js";
import { WORK_ORDERS, causeOf, isOpen, lengthOf, nameAndWords } from "./steps.js";

/** @import { Lane, Listing, Session, Turn, Work } from "../core/types.js" */

const TURN_ORDERS = {
  latest: "Latest",
  first: "First",
  time: "Slowest",
  cost: "Most expensive",
  failures: "Most failures",
};
/** No turn has this number, so choosing it closes them all. */
const NO_TURN = 0;

/** @param {Lane} lane */
function sketch({ name, bars }) {
  const paths = [...Map.groupBy(bars, (bar) => bar.fill)].map(([fill, own]) => {
    const shapes = own.map(
      ({ start, length }) => `M${start.toFixed(4)} 0h${length.toFixed(4)}v1h-${length.toFixed(4)}z`,
    );
    return h("path", { key: fill, class: fill, d: shapes.join("") });
  });
  const picture = h("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" }, paths);
  return h("div", { key: name, class: "lane" }, h("span", {}, name), picture);
}

/**
 * A step's bar, with its duration on whichever side has room.
 * @param {Work} work
 * @param {Turn} turn
 */
function track(work, turn) {
  const length = Math.max(1, turn.end_ms - turn.start_ms);
  const share = (/** @type {number} */ time) => Math.max(0, Math.min(1, (time - turn.start_ms) / length));
  const start = share(work.start_ms);
  const end = share(work.end_ms);
  const running = Math.min(end, share(work.start_ms + (work.wait_ms ?? 0)));
  const bar = (/** @type {string} */ fill, /** @type {number} */ from, /** @type {number} */ to) =>
    h("span", {
      class: `fill ${fill}`,
      style: { left: `min(${from * 100}%, 100% - 3px)`, width: `${(to - from) * 100}%` },
    });
  const { fill } = work;
  const isTimed = isOpen(work) || work.duration_ms !== null;
  const place = placeOfLabel(start, end);
  const waited = work.wait_ms ? `waited ${duration(work.wait_ms)}, ` : "";
  return h(
    "span",
    { class: "track" },
    running > start && bar("wait", start, running),
    bar(isOpen(work) ? `${fill} open` : fill, running, end),
    h(
      "span",
      { class: "length", style: place },
      waited,
      outcomeWord(work.progress),
      isTimed ? lengthOf(work) : h("span", { class: "quiet doubtful" }, "untimed"),
    ),
  );
}

/**
 * @param {number} start
 * @param {number} end
 */
function placeOfLabel(start, end) {
  if (end < 0.55) return { left: `calc(${end * 100}% + 5px)`, right: "" };
  if (start > 0.45) return { left: "", right: `calc(${(1 - start) * 100}% + 5px)` };
  return { left: `calc(${start * 100}% + 5px)`, right: "" };
}

/**
 * @param {Turn} turn
 * @param {Listing<Work>} work
 */
function stepsOf(turn, work) {
  const row = (/** @type {Work} */ step) => {
    const cells = [nameAndWords(step), track(step, turn), causeOf(step)];
    return { key: step.event_id, href: link({ event: step.event_id }), cells };
  };
  return [
    h("div", { class: "row" }, chooser("Order of the steps", "order", WORK_ORDERS)),
    work.total > 0 ? rowList({ class: "rows tracks" }, work.rows.map(row)) : empty("This turn has no such step."),
    pager(work),
  ];
}

/**
 * Until a turn is chosen the latest is open, so a new prompt would close the one that is being read.
 * @param {Turn} turn
 */
function keepOpen(turn) {
  if (chosen("turn") === null) replace(link({ turn: turn.number, page: chosen("page") }));
}

/**
 * @param {Turn} turn
 * @param {string | null} progress How the turn ended, or that it goes on.
 * @param {number} page
 */
function turnSection(turn, progress, page) {
  const { figures, work } = turn;
  const length = turn.end_ms - turn.start_ms;
  const title = turn.turn_id ? `${turn.number}. ${turn.prompt ?? "Turn"}` : "Outside any turn";
  const href = link({ turn: work ? NO_TURN : turn.number, turns: page, order: null });
  const toggle = h(
    "a",
    { href, "aria-expanded": String(work !== undefined), "data-reveals": !work && "section" },
    title,
  );
  const facts = joined(
    duration(turn.wall_ms),
    counted(figures.calls, "call"),
    figures.cost_usd !== null && cost(figures),
  );
  const heading = h(
    "div",
    { class: "row" },
    h("h3", { class: "clip grow" }, toggle),
    h(
      "span",
      { class: "quiet" },
      outcomeWord(progress),
      figures.failures > 0 && h("span", { class: "bad" }, `${exact(figures.failures)} failed · `),
      facts,
    ),
  );
  const ticks = [
    h("time", {}, clock(turn.start_ms)),
    h("span", {}, `+${duration(length / 2)}`),
    h("span", {}, `+${duration(length)}`),
  ];
  const axis = h("div", { class: "lane" }, h("span"), h("div", { class: "ticks" }, ticks));
  return h(
    "section",
    { key: turn.turn_id, class: "turn" },
    heading,
    turn.lanes.map(sketch),
    axis,
    work &&
      h(
        "div",
        { class: "steps", onpointerdown: () => keepOpen(turn), onkeyup: () => keepOpen(turn) },
        stepsOf(turn, work),
      ),
  );
}

/**
 * @param {Listing<Turn>} turns
 * @param {Session} session
 */
export function waterfall(turns, session) {
  const page = turns.offset / turns.page_size + 1;
  const isAtWork = session.state === "running" || session.state === "waiting";
  const progressOf = (/** @type {Turn} */ turn) =>
    turn.outcome ?? (isAtWork && turn.number === turns.total ? session.state : null);
  return cardWith(
    "Turns",
    chooser("Order of the turns", "sort", TURN_ORDERS, { turn: null, turns: null }),
    legend([
      ["model", "model"],
      ["tool", "tool"],
      ["wait", "waiting or refused"],
      ["failed", "failed"],
      ["other", "unknown or cut short"],
    ]),
    turns.rows.map((turn) => turnSection(turn, progressOf(turn), page)),
    pager(turns, "turns", { turn: null }),
  );
}
