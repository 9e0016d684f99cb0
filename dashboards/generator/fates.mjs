// The Team dashboard's panels for what became of the code that agents wrote.

import * as logql from "./logql.mjs";
import { DOLLARS, RATIO, breakdown } from "./panels.mjs";

const ABOUT_TIME = "A turn counts when its fate settles, which can be a week after the work.";
const ABOUT_COST = "A turn with no price is missing from cost.";
const ABOUT_FIRST = "Each turn counts once, by its first fate, even if that changed later.";

/**
 * A turn gets another record when its fate changes, so a sum of all would count it twice.
 * @param {logql.Scope} scope
 */
function firstFates(scope) {
  return logql.where(logql.events(scope, "CodeFate"), 'earlier_fate=""');
}

/**
 * @param {string} name
 * @param {logql.Scope} turns
 */
function costOf(name, turns) {
  return { name, query: logql.total(turns, "fate_cost_usd"), unit: DOLLARS };
}

/** @param {logql.Scope} turns */
function unpriced(turns) {
  return { name: "unpriced turns", query: logql.countAmong(turns, 'fate_cost_usd=""') };
}

/** @param {logql.Scope} work */
export function codeByFate(work) {
  const turns = { ...firstFates(work), by: ["fate"] };
  const figures = [
    costOf("cost", turns),
    unpriced(turns),
    { name: "turns", query: logql.count(turns) },
    { name: "lines", query: logql.total(turns, "fate_lines") },
  ];
  return breakdown("Code by first fate", figures, "cost").description(`${ABOUT_FIRST} ${ABOUT_TIME} ${ABOUT_COST}`).span(12);
}

/** @param {logql.Scope} work */
export function changedFates(work) {
  const turns = { ...logql.where(logql.events(work, "CodeFate"), 'earlier_fate!=""'), by: ["earlier_fate", "fate"] };
  const figures = [{ name: "turns", query: logql.count(turns) }, costOf("cost", turns)];
  const description =
    "A turn counts here each time that a new fate settles, as when landed code is reverted. " +
    `The other tables keep it under its first fate, so do not add these to them. ${ABOUT_COST}`;
  return breakdown("Fates that changed later", figures, "cost").description(description).span(12);
}

/** @param {logql.Scope} byGroup */
export function landedWork(byGroup) {
  const turns = firstFates(byGroup);
  const figures = [
    costOf("landed cost", logql.where(turns, 'fate="landed"')),
    costOf("discarded or reverted cost", logql.where(turns, 'fate="discarded" or fate="reverted"')),
    unpriced(turns),
    { name: "lines landed", query: `${logql.total(turns, "landed_lines")} / ${logql.total(turns, "fate_lines")}`, unit: RATIO },
  ];
  return breakdown("First fates by ${by}", figures, "landed cost").description(`${ABOUT_FIRST} ${ABOUT_TIME} ${ABOUT_COST}`).span(24);
}
