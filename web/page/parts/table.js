// Tables that can be sorted by their columns, and whose every row can be reached.

import { chosen, link } from "../core/address.js";
import { h } from "../core/render.js";
import { pager } from "./widgets.js";

/** @import { Child } from "../core/render.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: Row) => Child} cell
 * @property {string} [class] `number` aligns it to the right, and `minor` hides it on a phone.
 * @property {(row: Row) => number | string} [sortBy] Numbers are sorted largest first.
 * @property {{href: string, isCurrent: boolean}} [sorting] The link that sorts by it.
 */

const PAGE_SIZE = 25;

/**
 * Draws rows as they are given.
 * @template Row
 * @param {string} label
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 */
export function plainTable(label, columns, rows, keyOf) {
  const heading = (/** @type {Column<Row>} */ { heading, sorting, ...column }) =>
    h(
      "th",
      { scope: "col", class: column.class, "aria-sort": sorting?.isCurrent && "other" },
      sorting ? h("a", { href: sorting.href }, heading) : heading,
    );
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map((column) => h("td", { class: column.class }, column.cell(row))),
    );
  const head = h("thead", {}, h("tr", {}, columns.map(heading)));
  // The keyboard can scroll a table only if something in it takes the focus.
  const tabindex = !columns.some((column) => column.sorting) && 0;
  const table = h("table", { "aria-label": label }, head, h("tbody", {}, rows.map(line)));
  return h("div", { class: "sideways", tabindex }, table);
}

/**
 * @param {number | string} left
 * @param {number | string} right
 */
function compare(left, right) {
  return typeof left === "number" && typeof right === "number"
    ? right - left
    : String(left).localeCompare(String(right));
}

/**
 * Sorts the rows and draws a page of them, as the address says.
 * @template Row
 * @param {string} name A word that tells this table's choices from another's.
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 */
export function table(name, columns, rows, keyOf) {
  const sortChoice = `sort_${name}`;
  const pageChoice = `page_${name}`;
  const sortBy = columns.find((column) => column.heading === chosen(sortChoice))?.sortBy;
  const sorted = sortBy ? rows.toSorted((left, right) => compare(sortBy(left), sortBy(right))) : rows;
  const lastPage = Math.ceil(rows.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(lastPage, parseInt(chosen(pageChoice) ?? "") || 1));
  const offset = (page - 1) * PAGE_SIZE;
  const shown = sorted.slice(offset, offset + PAGE_SIZE);
  const withSorting = (/** @type {Column<Row>} */ column) => {
    const href = link({ [sortChoice]: column.heading, [pageChoice]: null });
    return column.sortBy ? { ...column, sorting: { href, isCurrent: column.sortBy === sortBy } } : column;
  };
  return [
    plainTable(name, columns.map(withSorting), shown, keyOf),
    pager({ rows: shown, offset, page_size: PAGE_SIZE, total: rows.length }, pageChoice),
  ];
}

/**
 * A column of numbers, in which an unknown one comes last.
 * @template Row
 * @param {string} heading
 * @param {(row: Row) => number | null} valueOf
 * @param {(value: number, row: Row) => Child} show
 * @returns {Column<Row>}
 */
export function numbers(heading, valueOf, show) {
  const cell = (/** @type {Row} */ row) => {
    const value = valueOf(row);
    return value === null ? "–" : show(value, row);
  };
  return { heading, class: "number", cell, sortBy: (row) => valueOf(row) ?? -1 };
}
