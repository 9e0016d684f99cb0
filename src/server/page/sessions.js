// The list of sessions.

import { ask } from "./api.js";
import { card, el, empty, redraw, table } from "./dom.js";
import { ago, duration, moment } from "./format.js";
import { linkTo, question } from "./place.js";

/** @typedef {{session_id: string, short_id: string, agent_tool: string, project: string | null, first_time: string, last_time: string, state: string}} Session */

/** How many sessions the daemon gives at once. */
const PAGE = 200;
/** An id is shown this long, or longer where that is needed to tell it from another. */
const ID_WIDTH = 13;

/** @type {Record<string, [words: string, tone: string]>} */
const STATES = { running: ["running", "good"], waiting: ["waiting for you", "warn"], stopped: ["stopped", "quiet"], verified: ["✓ verified", "good"] };

/** @param {string} state */
export const stateBadge = (state) => el("span", { class: `badge ${STATES[state][1]}` }, STATES[state][0]);

/** @param {Session} session */
const cells = (session) => [
  el("a", { href: linkTo("session", { session_id: session.session_id }), class: "mono", title: session.session_id }, session.session_id.slice(0, Math.max(ID_WIDTH, session.short_id.length))),
  stateBadge(session.state),
  session.project,
  session.agent_tool,
  el("time", {}, ago(session.last_time)),
  el("time", {}, moment(session.first_time)),
  el("time", {}, duration(Date.parse(session.last_time) - Date.parse(session.first_time))),
];

/** @returns {import("./api.js").View} */
export function sessions() {
  const element = el("div");
  const refresh = async () => {
    /** @type {Session[]} */
    const found = await ask("sessions", question());
    const heading = found.length < PAGE ? "Sessions" : `The latest ${PAGE} sessions`;
    const list = table(["Session", "State", "Project", "Agent", "Last event", "Started", "Length"], found.map(cells));
    redraw(element, card(heading, found.length ? list : empty("No session in this period. Widen the time range, or start an agent.")));
  };
  return { element, refresh, pace: 1000 };
}
