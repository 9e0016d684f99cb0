// What permission prompts cost, and the rules that would spare them.

import { question } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import { capitalised, counted, duration, exact, sumOfTimes } from "../core/format.js";
import { h } from "../core/render.js";
import { filterBar, nothingFound, periodInWords } from "../parts/filters.js";
import { numbers, table } from "../parts/table.js";
import { card, note, tiles } from "../parts/widgets.js";

/** @import { PromptRow, Prompts } from "../core/types.js" */

/** @param {Prompts} it */
const waited = (it) => sumOfTimes(it.wait_ms ?? 0, it.prompts - it.untimed_prompts, it.untimed_prompts);

/** @param {PromptRow} row */
function rules({ allow_rules, rules_go, why_no_rule }) {
  if (allow_rules.length === 0) return h("span", { class: "quiet" }, capitalised(why_no_rule ?? ""));
  return [allow_rules.map((rule) => h("code", { class: "rule" }, rule)), h("small", {}, rules_go)];
}

/** @type {import("../parts/table.js").Column<PromptRow>[]} */
const COLUMNS = [
  {
    heading: "Asked for",
    cell: (row) => [h("code", {}, row.command), h("small", {}, row.agent_tool)],
    sortBy: (row) => row.command,
  },
  numbers("Prompts", (row) => row.prompts, exact),
  numbers("Granted", (row) => row.granted, exact),
  numbers("Denied", (row) => row.denied, exact),
  numbers(
    "Waited",
    (row) => row.wait_ms,
    (_, row) => waited(row),
  ),
  numbers("Longest", (row) => row.longest_wait_ms, duration),
  { heading: "Rule that would allow it", class: "wide", cell: rules },
];

export function permissions() {
  const answer = answerTo("permissions", question());
  if (!answer) return [filterBar("Permissions")];
  const { rows, total, imported_calls } = answer;
  const totals = tiles([
    ["Prompts", exact(total.prompts), periodInWords()],
    ["Granted", exact(total.granted)],
    ["Denied", exact(total.denied)],
    ["Unanswered", exact(total.unanswered)],
    ["Waited", waited(total), total.untimed_prompts > 0 && `${exact(total.untimed_prompts)} of unknown length`],
  ]);
  const list = [
    note("hooktel never applies a rule. Read one before you copy it into an agent's settings."),
    table("prompts", COLUMNS, rows, (row) => `${row.agent_tool} ${row.command}`),
  ];
  return [
    filterBar("Permissions"),
    rows.length > 0 && totals,
    card(
      "Permission prompts",
      rows.length > 0 ? list : nothingFound("No prompt was seen"),
      imported_calls > 0 &&
        note(
          `This period has ${counted(imported_calls, "imported call")}. Most histories do not say which calls asked.`,
        ),
    ),
  ];
}
