// The place to start: the sessions that wait for their user, and then all the others.

import { ALL_TIME, chosen, conditions, freshLinkTo, link, linkTo, period, question } from "../core/address.js";
import { answerTo, isLoading } from "../core/answers.js";
import { UNKNOWN, ago, cost, counted, exact, joined, wholeTime, workTime } from "../core/format.js";
import { h } from "../core/render.js";
import { failureCount, fateCell, stateBadge, waitLine } from "../parts/figures.js";
import { filterBar, nothingFound, periodInWords, searchBox } from "../parts/filters.js";
import { plainTable } from "../parts/table.js";
import { card, cardWith, pager } from "../parts/widgets.js";

/** @import { Listing, Session } from "../core/types.js" */

/** @param {Session} session */
export const titleOf = (session) => session.title ?? `Session ${session.short_id}`;

/** @param {Session} session */
export const placeOf = (session) => joined(session.project, session.git_branch, session.agent_tool);

/** @param {Session} session Two agents can give their sessions the same id. */
const keyOf = (session) => `${session.agent_tool} ${session.session_id}`;

/** @param {Session} session */
function titleLink(session) {
  return h("a", { class: "clip", href: linkTo("session", { session: session.session_id }) }, titleOf(session));
}

/** @param {Session} session */
function waitingSession(session) {
  const heading = h("p", { class: "row" }, titleLink(session), h("span", { class: "quiet" }, placeOf(session)));
  return h("li", { key: keyOf(session) }, heading, session.waits_for && waitLine(session.waits_for));
}

/**
 * @param {Session[]} waiting
 * @param {boolean} isFirstPage
 */
function waitingCard(waiting, isFirstPage) {
  const isNarrowed = conditions().length > 0 || chosen("q") !== null;
  const hidden =
    isNarrowed && isFirstPage && !isLoading("sessions") ? (answerTo("now")?.waiting ?? 0) - waiting.length : 0;
  if (waiting.length === 0 && hidden <= 0) return null;
  return card(
    "Waiting for you",
    h("ul", { class: "waiting" }, waiting.map(waitingSession)),
    hidden > 0 &&
      h("a", { href: freshLinkTo("sessions") }, `${counted(hidden, "waiting session")} outside this search or filter`),
  );
}

/** @param {Session[]} rows */
function sessionTable(rows) {
  const sorting = (/** @type {string} */ sort) => ({
    href: link({ sort }),
    isCurrent: sort === (chosen("sort") ?? "last"),
  });
  const about = (/** @type {Session} */ session) => [
    h("span", { class: "title" }, titleLink(session), stateBadge(session.state)),
    h("small", { class: "clip" }, joined(placeOf(session), session.short_id)),
  ];
  const lastEvent = (/** @type {Session} */ { last_time }) =>
    h("time", { title: wholeTime(last_time) }, ago(last_time));
  /** @type {import("../parts/table.js").Column<Session>[]} */
  const columns = [
    { heading: "Session", class: "subject", cell: about },
    {
      heading: "Prompts",
      class: "number minor",
      cell: (session) => (session.prompts > 0 ? exact(session.prompts) : UNKNOWN),
    },
    { heading: "Calls", class: "number minor", cell: (session) => exact(session.calls) },
    { heading: "Failures", class: "number", cell: failureCount, sorting: sorting("failures") },
    { heading: "Cost", class: "number", cell: cost, sorting: sorting("cost") },
    { heading: "Code", class: "number minor", cell: fateCell },
    { heading: "Work time", class: "number", cell: workTime, sorting: sorting("time") },
    { heading: "Last event", class: "number", cell: lastEvent, sorting: sorting("last") },
  ];
  return h("div", { class: "sessions" }, plainTable("Sessions", columns, rows, keyOf));
}

/** @param {Listing<Session>} listing */
function list(listing) {
  const search = chosen("q");
  if (listing.total === 0) return nothingFound(search ? "No session has these words" : "No session was active");
  const hasWaiting = listing.rows.some((session) => session.state === "waiting");
  const words = search ? `with these words in a title, prompt, project or branch, ${periodInWords()}` : periodInWords();
  return [
    h(
      "p",
      { class: "note" },
      `${counted(listing.total, "session")} ${words}. Each row's figures cover its whole session.`,
      hasWaiting && period().since !== ALL_TIME && " One that waits is listed whatever the period.",
    ),
    sessionTable(listing.rows),
    pager(listing),
  ];
}

export function sessions() {
  const listing = answerTo("sessions", question("q", "sort", "page"));
  const waiting = listing?.rows.filter((session) => session.state === "waiting") ?? [];
  return [
    filterBar("Sessions"),
    waitingCard(waiting, listing?.offset === 0),
    cardWith("All sessions", searchBox("Search sessions"), listing && list(listing)),
  ];
}
