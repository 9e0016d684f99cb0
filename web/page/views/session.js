// One session: its totals, the steps that stand out, and a tab for each way of going through it.

import { ALL_TIME, choices, chosen, freshLinkTo, link, linkTo, viewName } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import { counted, duration, exact, joined, moment, percent } from "../core/format.js";
import { h } from "../core/render.js";
import { stateBadge, totals, waitLine } from "../parts/figures.js";
import { legend, meter } from "../parts/meters.js";
import { card, cardWith, chooser, empty, note, pager, pick } from "../parts/widgets.js";
import { changes, fateCard } from "./changes.js";
import { contextCauses, contextChart } from "./context.js";
import { replay } from "./replay.js";
import { placeOf, titleOf } from "./sessions.js";
import { WORK_ORDERS, workList } from "./steps.js";
import { waterfall } from "./waterfall.js";

/** @import { Listing, Session, SessionDetail, TimeSplit, Work } from "../core/types.js" */

const TABS = { waterfall: "Waterfall", steps: "Steps", replay: "Replay", context: "Context", changes: "Changes" };
const NO_WORK = new Map(
  Object.entries({
    start: "This session has no calls or model requests.",
    slowest: "No step has a known duration.",
    failed: "No step is known to have failed.",
    dearest: "No request has a known cost.",
  }),
);

/** @param {Session} session */
function heading(session) {
  const events = freshLinkTo("overview", { session_id: session.session_id, since: ALL_TIME });
  const when = `${moment(session.first_time)} to ${moment(session.last_time)}`;
  return h(
    "div",
    {},
    h("div", { class: "row" }, h("h1", {}, titleOf(session)), stateBadge(session.state)),
    h(
      "p",
      { class: "row quiet" },
      h("span", { class: "grow" }, joined(placeOf(session), when, session.session_id)),
      h("a", { href: events }, "Its events"),
    ),
  );
}

/**
 * @param {TimeSplit} time
 * @param {number} untimed How many calls and requests have no known duration.
 */
function timeSplit(time, untimed) {
  /** @type {[fill: string, name: string, ms: number][]} */
  const parts = [
    ["model", "Model", time.model_ms],
    ["tool", "Tools", time.tool_ms],
    ["wait", "Waiting for you", time.wait_ms],
    ["other", "Other", time.other_ms],
  ];
  const present = parts.filter(([, , ms]) => ms > 0);
  return card(
    "Where the time went",
    h("div", { class: "thick" }, meter(present.map(([fill, , ms]) => [fill, ms / time.wall_ms]))),
    legend(present.map(([fill, name, ms]) => [fill, `${name} ${duration(ms)} (${percent(ms / time.wall_ms)})`])),
    note(`The turns that have ended took ${duration(time.wall_ms)}. Work that ran at once counts once.`),
    untimed > 0 &&
      note(
        `The duration of ${counted(untimed, "step")} is unknown. That time is under Other, and those steps are not among the slowest.`,
      ),
  );
}

/**
 * @param {string} title
 * @param {"slowest" | "failed" | "dearest"} order
 * @param {Listing<Work>} top
 */
function standingOut(title, order, top) {
  const href = link({ tab: "steps", order });
  const all = top.total > top.rows.length && h("a", { href, "data-reveals": "#tab" }, `All ${exact(top.total)}`);
  return cardWith(title, all, top.total > 0 ? workList(top.rows, order, "brief") : empty(NO_WORK.get(order) ?? ""));
}

/** @param {Listing<Work>} work */
function steps(work) {
  const order = pick("order", WORK_ORDERS);
  return cardWith(
    "Calls and model requests",
    chooser("Order of the steps", "order", WORK_ORDERS),
    work.total > 0 ? workList(work.rows, order, "dated") : empty(NO_WORK.get(order) ?? ""),
    pager(work),
  );
}

/** @param {SessionDetail} detail */
function tab(detail) {
  switch (pick("tab", TABS)) {
    case "steps":
      return steps(detail.work);
    case "replay":
      return replay(detail.replay);
    case "context":
      return contextCauses(detail);
    case "changes":
      return changes(detail.changes);
    default:
      return waterfall(detail.turns, detail.session);
  }
}

function sessionDetail() {
  const asked = choices("sort", "turns", "turn", "order", "page");
  asked.set("session_id", chosen("session") ?? "last");
  return answerTo("session", asked);
}

export function sessionTitle() {
  const detail = viewName() === "session" && sessionDetail();
  return detail ? titleOf(detail.session) : undefined;
}

export function session() {
  const detail = sessionDetail();
  if (!detail) {
    const others = h("a", { href: linkTo("sessions") }, "See the others.");
    return [h("h1", {}, "Session"), detail === null && card("No such session", empty("It may have expired.", others))];
  }
  const { session, time, context } = detail;
  const hasOtherOpenCalls = detail.open.length > (session.waits_for ? 1 : 0);
  return [
    heading(session),
    session.waits_for && card("Waiting for you", waitLine(session.waits_for)),
    totals(session, session.prompts, link({ tab: "steps", order: "failed" })),
    hasOtherOpenCalls && card("Going on now", workList(detail.open, "start", "dated")),
    h(
      "div",
      { class: "cards" },
      time.wall_ms > 0 && timeSplit(time, session.untimed_calls + session.untimed_requests),
      context.sizes.length > 0 && contextChart(context),
      fateCard(detail.code),
    ),
    h(
      "div",
      { class: "cards" },
      standingOut("Slowest steps", "slowest", detail.slowest),
      standingOut("Failed steps", "failed", detail.failed),
      standingOut("Most expensive steps", "dearest", detail.dearest),
    ),
    h(
      "div",
      { id: "tab", class: "stack" },
      chooser("Ways through the session", "tab", TABS, { order: null }),
      tab(detail),
    ),
  ];
}
