// The MCP servers, skills and subagents that are set up and that no session has used.

import { question } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import { exact } from "../core/format.js";
import { h } from "../core/render.js";
import { filterBar, periodInWords } from "../parts/filters.js";
import { numbers, table } from "../parts/table.js";
import { card, empty, note } from "../parts/widgets.js";

/** @import { Answers, Unneeded } from "../core/types.js" */

/** @type {import("../parts/table.js").Column<Unneeded>[]} */
const COLUMNS = [
  { heading: "Name", cell: (item) => item.name, sortBy: (item) => item.name },
  { heading: "Kind", cell: (item) => item.kind.replace("mcp_", "MCP "), sortBy: (item) => item.kind },
  { heading: "Agents", cell: (item) => item.agent_tools.join(", ") },
  numbers("Sessions", (item) => item.sessions, exact),
  { heading: "Defined in", class: "wide mono", cell: (item) => item.path, sortBy: (item) => item.path },
];

/** @param {Answers["unused"]} answer */
function findings({ unused, used, not_judged, unreadable }) {
  const keyOf = (/** @type {Unneeded} */ item) => `${item.kind} ${item.name} ${item.path}`;
  const none =
    used > 0 ? `All ${exact(used)} that could be judged were used ${periodInWords()}.` : "There is nothing to judge.";
  const list = [
    note(`No session used these ${periodInWords()}. Others that were used: ${exact(used)}.`),
    table("unused", COLUMNS, unused, keyOf),
  ];
  return [
    unused.length > 0 ? list : empty(none),
    not_judged > 0 && note(`Not judged, because no session has run where they are set up: ${exact(not_judged)}.`),
    unreadable.map((cause) => h("p", { class: "warn" }, `Not read: ${cause}`)),
    note(
      "This covers your own settings, for the agents that `hooktel init` has wired. Run `hooktel unused` in a project to add its settings.",
    ),
  ];
}

export function unused() {
  const answer = answerTo("unused", question());
  return [filterBar("Unused"), answer && card("Servers, skills and subagents", findings(answer))];
}
