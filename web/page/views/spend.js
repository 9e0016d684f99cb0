// What was spent each day, stacked by model, project or agent.

import { ALL_TIME, linkTo, period, question } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import {
  DAY_MS,
  MINUTE_MS,
  cost,
  count,
  counted,
  day,
  duration,
  exact,
  moment,
  money,
  percent,
  tokens,
} from "../core/format.js";
import { h } from "../core/render.js";
import { chart } from "../parts/chart.js";
import { filterBar, nothingFound, periodInWords } from "../parts/filters.js";
import { markingLink, marks } from "../parts/marking.js";
import { numbers, table } from "../parts/table.js";
import { card, cardWith, chooser, note, pick, tiles } from "../parts/widgets.js";

/**
 * @import { Child } from "../core/render.js"
 * @import { Budget, Figures, ReportRow } from "../core/types.js"
 * @typedef {{name: string, rows: ReportRow[], requests: number, tokens: number, cost_usd: number | null,
 *   unpriced_requests: number, partly_priced_requests: number}} Group
 */

const STACKS = { model: "Model", project: "Project", agent_tool: "Agent" };
/** There are this many colours. The groups past them share one, and the table has them all. */
const COLOURS = 6;
const MOST_DAYS = 732;

/** @param {Date} time Gives its local day as `2026-12-01`. */
const dateOf = (time) => new Date(time.getTime() - time.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 10);

/**
 * @param {string} date A day as `2026-12-01`.
 * @param {number} later How many days to add.
 */
function midnight(date, later = 0) {
  const start = new Date(`${date}T00:00`);
  start.setDate(start.getDate() + later);
  return start.getTime();
}

/**
 * @param {ReportRow[]} rows
 * @param {(row: ReportRow) => string | null | undefined} nameOf
 * @returns {Group[]}
 */
function grouped(rows, nameOf) {
  return [...Map.groupBy(rows, (row) => nameOf(row) ?? "")].map(([name, own]) => {
    const sum = (/** @type {(row: ReportRow) => number} */ part) => own.reduce((total, row) => total + part(row), 0);
    return {
      name,
      rows: own,
      requests: sum((row) => row.requests),
      tokens: sum(tokens),
      cost_usd: own.some((row) => row.cost_usd !== null) ? sum((row) => row.cost_usd ?? 0) : null,
      unpriced_requests: sum((row) => row.unpriced_requests),
      partly_priced_requests: sum((row) => row.partly_priced_requests),
    };
  });
}

/**
 * @param {number} start
 * @param {number} end
 */
function dearestSessions(start, end) {
  return linkTo("sessions", { since: new Date(start).toISOString(), until: new Date(end).toISOString(), sort: "cost" });
}

/**
 * @param {Group[]} groups The dearest first.
 * @param {Group[]} days The latest first.
 */
function dailyChart(groups, days) {
  const today = dateOf(new Date());
  const lastDay = period().until || days[0].name > today ? days[0].name : today;
  const daysBefore = (/** @type {string} */ date) => Math.round((midnight(lastDay) - midnight(date)) / DAY_MS);
  const span = daysBefore(days[days.length - 1].name) + 1;
  const length = Math.min(span, MOST_DAYS);
  const startOf = (/** @type {number} */ index) => midnight(lastDay, index + 1 - length);
  const valuesOf = (/** @type {ReportRow[]} */ rows) => {
    const values = Array(length).fill(0);
    const charted = rows.filter((row) => daysBefore(row.day ?? "") < length);
    for (const row of charted) values[length - 1 - daysBefore(row.day ?? "")] += row.cost_usd ?? 0;
    return values;
  };
  const priced = groups.filter((group) => group.cost_usd !== null);
  const others = priced.slice(COLOURS);
  const series = priced
    .slice(0, COLOURS)
    .map(({ name, rows }, index) => ({ name: name || "none", fill: `colour-${index}`, values: valuesOf(rows) }));
  if (others.length > 0)
    series.push({
      name: counted(others.length, "other"),
      fill: "other",
      values: valuesOf(others.flatMap((it) => it.rows)),
    });
  const drawn = chart({
    title: "Spend by day",
    series,
    format: money,
    leastTop: 0.02,
    tickOf: (index) => day(startOf(index)),
    nameOf: (index) => `${day(startOf(index))}: ${money(series.reduce((sum, { values }) => sum + values[index], 0))}`,
    linkOf: (index) => dearestSessions(startOf(index), startOf(index + 1)),
    marks: marks().map(({ time, label }) => ({ at: (Date.parse(time) - startOf(0)) / DAY_MS, label })),
    markName: "Mark",
  });
  return [
    h("div", { class: "tall" }, drawn),
    span > length && note(`The chart has the last ${length} days, and the table has all.`),
  ];
}

/**
 * @param {string} heading
 * @param {Group[]} groups
 * @param {(group: Group) => Child} nameOf
 */
function groupTable(heading, groups, nameOf) {
  /** @type {import("../parts/table.js").Column<Group>[]} */
  const columns = [
    { heading, class: "wide", cell: nameOf, sortBy: (group) => group.name },
    numbers("Requests", (group) => group.requests, exact),
    numbers("Tokens", (group) => group.tokens, count),
    numbers(
      "Cost",
      (group) => group.cost_usd,
      (_, group) => cost(group),
    ),
  ];
  return card(
    `By ${heading.toLowerCase()}`,
    table(heading.toLowerCase(), columns, groups, (group) => group.name),
  );
}

/**
 * @param {Figures} total
 * @param {Budget | undefined} budget
 */
function standing(total, budget) {
  /** @type {Parameters<typeof tiles>[0]} */
  const shown = [
    ["Cost", cost(total), periodInWords()],
    ["Tokens", count(tokens(total)), counted(total.requests, "request")],
  ];
  if (budget) {
    const { today, daily_usd, plan_windows } = budget;
    const share =
      daily_usd &&
      today.cost_usd !== null &&
      `${percent(today.cost_usd / daily_usd)} of the budget of ${money(daily_usd)}`;
    shown.push(["Today, all work", cost(today), share || null]);
    for (const { agent_tool, window_ms, used_percent, resets_at } of plan_windows) {
      shown.push([
        `${agent_tool}, ${duration(window_ms)} limit`,
        `${used_percent}%`,
        `starts anew at ${moment(resets_at)}`,
      ]);
    }
  }
  return tiles(shown);
}

export function spend() {
  const field = /** @type {keyof typeof STACKS} */ (pick("by", STACKS));
  const asked = question();
  for (const grouping of ["day", ...Object.keys(STACKS)]) asked.append("by", grouping);
  const report = answerTo("report", asked);
  const budget = answerTo("budget");
  const rows = report?.rows.filter((row) => row.requests > 0 && row.day) ?? [];
  if (!report || rows.length === 0)
    return [
      filterBar("Spend"),
      report && card("No spend", nothingFound("Only model requests cost money, and there is none")),
    ];

  const groups = grouped(rows, (row) => row[field]).sort(
    (left, right) => (right.cost_usd ?? -1) - (left.cost_usd ?? -1),
  );
  const days = grouped(rows, (row) => row.day).sort((left, right) => right.name.localeCompare(left.name));
  const unpriced = report.total.unpriced_requests;
  const partlyPriced = report.total.partly_priced_requests;
  const groupLink = (/** @type {Group} */ { name }) =>
    h("a", { href: linkTo("spend", { by: field, [field]: name }) }, name || "none");
  const dayLink = (/** @type {Group} */ { name }) =>
    h("a", { href: dearestSessions(midnight(name), midnight(name, 1)) }, day(midnight(name)));
  return [
    filterBar("Spend"),
    standing(report.total, budget),
    cardWith(
      "Spend by day",
      [markingLink(), chooser("Stacked by", "by", STACKS)],
      report.total.cost_usd !== null && dailyChart(groups, days),
      note("Costs are the agents' own figures, or else list prices. A subscription is billed otherwise."),
      period().since !== ALL_TIME &&
        note("A day in which the period starts or ends has only its part inside the period."),
      unpriced > 0 &&
        note(
          `The costs lack ${counted(unpriced, "request")} of unknown price. Add their models under \`[prices]\` in the config.`,
        ),
      partlyPriced > 0 &&
        note(
          `The cost of ${counted(partlyPriced, "request")} lacks a part with no known rate, such as a search's fee.`,
        ),
    ),
    h("div", { class: "cards wide" }, groupTable(STACKS[field], groups, groupLink), groupTable("Day", days, dayLink)),
  ];
}
