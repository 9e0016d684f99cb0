// The marks, and whether the change at one of them helped.

import { link } from "../core/address.js";
import { counted, duration, exact, joined, moment, money, percent } from "../core/format.js";
import { h } from "../core/render.js";
import { markingLink, marks } from "../parts/marking.js";
import { plainTable, table } from "../parts/table.js";
import { card, cardWith, empty, note } from "../parts/widgets.js";

/**
 * @import { Child } from "../core/render.js"
 * @import { Comparison, Estimate, Mark, Period } from "../core/types.js"
 * @typedef {{name: string, valueIn: (period: Period) => Child}} Measure
 */

const GOOD = ["fewer_failures", "lower_cost", "more_checked", "fewer_corrections", "more_landed"];
const BAD = ["more_failures", "moved_to_shell", "higher_cost", "less_checked", "more_corrections", "less_landed"];

/** @param {string} verdict */
function toneOf(verdict) {
  if (GOOD.includes(verdict)) return "good";
  return BAD.includes(verdict) ? "bad" : undefined;
}

/**
 * @param {Estimate | undefined} estimate
 * @param {(value: number) => string} show
 */
function interval(estimate, show) {
  if (!estimate) return h("span", { class: "quiet" }, "not enough data");
  return [show(estimate.value), h("small", {}, `${show(estimate.low)} to ${show(estimate.high)}`)];
}

/**
 * @param {string} family
 * @returns {Measure[]}
 */
function measuresOf(family) {
  return [
    { name: `${family}: share of calls`, valueIn: (period) => percent(period.tool_mix[family]?.share ?? 0) },
    { name: `${family}: failing`, valueIn: (period) => interval(period.tool_mix[family]?.failure_rate, percent) },
  ];
}

/** @type {Measure[]} */
const MEASURES = [
  { name: "Turns", valueIn: (period) => `${period.turns} in ${counted(period.sessions, "session")}` },
  { name: "Calls", valueIn: (period) => exact(period.calls) },
  { name: "Failure rate", valueIn: (period) => interval(period.failure_rate, percent) },
  { name: "Time per turn", valueIn: (period) => interval(period.ms_per_turn, duration) },
  { name: "Time of a typical turn", valueIn: (period) => interval(period.typical_ms_per_turn, duration) },
  { name: "Cost per turn", valueIn: (period) => interval(period.usd_per_turn, money) },
  { name: "Cost of a typical turn", valueIn: (period) => interval(period.typical_usd_per_turn, money) },
  { name: "Code-editing turns that ended checked", valueIn: (period) => interval(period.checked_share, percent) },
  { name: "Turns landed, reverted or discarded", valueIn: (period) => exact(period.decided_turns) },
  { name: "Of those, landed", valueIn: (period) => interval(period.landed_share, percent) },
  { name: "Corrections per turn", valueIn: (period) => interval(period.corrections_per_turn, (it) => it.toFixed(2)) },
  { name: "Red checks (not judged)", valueIn: (period) => interval(period.check_failure_rate, percent) },
];

/** @param {Comparison} comparison */
export function comparisonCard({ mark, verdict, message, changes, open_questions, before, after }) {
  const measures = [...MEASURES, ...Object.keys({ ...before.tool_mix, ...after.tool_mix }).flatMap(measuresOf)];
  /** @type {import("../parts/table.js").Column<Measure>[]} */
  const columns = [
    { heading: "With 95% intervals", cell: (measure) => measure.name },
    { heading: "Before", class: "number", cell: (measure) => measure.valueIn(before) },
    { heading: "After", class: "number", cell: (measure) => measure.valueIn(after) },
  ];
  return card(
    "Before and after",
    note(`Around the mark ${mark.label}, ${moment(mark.time)}, whatever the period that is chosen above.`),
    h(
      "p",
      {},
      h("strong", { class: toneOf(verdict) }, message),
      changes.length > 0 && ` In detail, ${changes.join("; ")}.`,
    ),
    plainTable("Before and after", columns, measures, (measure) => measure.name),
    open_questions.length > 0 && note(`Still open: ${open_questions.map((it) => it.message).join(" ")}`),
  );
}

/** @param {Mark | undefined} compared */
export function marksCard(compared) {
  const label = (/** @type {Mark} */ mark) => {
    const isCompared = mark.event_id === compared?.event_id;
    return [
      h(
        "a",
        { href: link({ mark: mark.event_id }), "aria-current": isCompared && "true", "data-reveals": "#comparison" },
        mark.label,
      ),
      h("small", {}, joined(mark.project, mark.agent_tool, mark.automatic && "automatic")),
    ];
  };
  /** @type {import("../parts/table.js").Column<Mark>[]} */
  const columns = [
    { heading: "Mark", class: "wide", cell: label, sortBy: (mark) => mark.label },
    { heading: "When", class: "number", cell: (mark) => moment(mark.time), sortBy: (mark) => Date.parse(mark.time) },
  ];
  const advice = "Set a mark when you change a prompt, a skill or a tool list. Whether that helped then shows here.";
  const all = marks();
  return cardWith(
    "Marks",
    markingLink(),
    all.length > 0 ? table("marks", columns, all, (mark) => mark.event_id) : empty(advice),
  );
}
