// Stacked columns with axes, marks and a tooltip. A chart is one stop for Tab, and the arrow keys
// move among its columns.

import { redraw } from "../core/drawing.js";
import { go } from "../core/navigation.js";
import { h } from "../core/render.js";
import { colourKey, legend } from "./meters.js";

/**
 * @typedef {{name: string, fill: string, values: number[]}} Series
 * @typedef {object} Chart
 * @property {string} title
 * @property {Series[]} series They are stacked from the bottom up.
 * @property {(value: number) => string} format
 * @property {(index: number) => string} tickOf A column's short name, for the axis.
 * @property {(index: number) => string} nameOf A column's whole name, for the tooltip.
 * @property {{at: number, label: string}[]} marks `at` counts in columns, and may lie inside one.
 * @property {string} markName
 * @property {(index: number) => string} [linkOf] Where a click on a column leads.
 * @property {number} [leastTop] The axis reaches at least this high.
 */

/** The lowest part of a column is never thinner than this share of the chart, so one failure shows. */
const LEAST_HEIGHT = 0.015;
const TICKS = 3;
/** More labels than this would cover each other, and the tooltip has them all. */
const LABELLED_MARKS = 3;

/** @type {{title: string, index: number} | null} */
let cursor = null;
let opensOnClick = false;

/**
 * The next round number whose half is round too.
 * @param {number} highest
 */
function roundUp(highest) {
  const power = 10 ** Math.floor(Math.log10(highest));
  return ([1, 2, 4, 6, 8].find((digit) => digit * power >= highest) ?? 10) * power;
}

/**
 * @param {Series[]} series
 * @param {number} top
 */
function columns(series, top) {
  const length = series[0].values.length;
  const gap = length > 150 ? 0 : 0.08;
  const heights = Array(length).fill(0);
  const path = (/** @type {Series} */ { name, fill, values }) => {
    const shapes = values.map((value, index) => {
      if (value <= 0) return "";
      const height = Math.max(value / top, LEAST_HEIGHT - heights[index]);
      heights[index] += height;
      return `M${index + gap} ${(1 - heights[index]).toFixed(4)}h${1 - 2 * gap}v${height.toFixed(4)}H${index + gap}z`;
    });
    return h("path", { key: name, class: fill, d: shapes.join("") });
  };
  return h("svg", { viewBox: `0 0 ${length} 1`, preserveAspectRatio: "none", "aria-hidden": "true" }, series.map(path));
}

/**
 * @param {Chart} chart
 * @param {number} index
 * @returns {[fill: string, words: string][]}
 */
function linesAbout({ series, format, marks, markName }, index) {
  const present = series.filter(({ values }) => series.length === 1 || values[index] > 0);
  const inColumn = marks.filter((mark) => Math.floor(mark.at) === index);
  /** @type {[string, string][]} */
  const values = present.toReversed().map(({ name, fill, values }) => [fill, `${name}: ${format(values[index])}`]);
  /** @type {[string, string][]} */
  const labels = inColumn.map(({ label }) => ["mark", label ? `${markName}: ${label}` : markName]);
  return [...values, ...labels];
}

/**
 * @param {Chart} chart
 * @param {number} index
 * @param {number} length
 */
function tooltip(chart, index, length) {
  const share = (/** @type {number} */ count) => `${(count / length) * 100}%`;
  const side = index < length / 2 ? { left: share(index + 1), right: "" } : { left: "", right: share(length - index) };
  const lines = linesAbout(chart, index).map(([fill, words]) => colourKey(fill, words));
  return [
    h("span", { class: "cursor", style: { left: share(index), width: share(1) } }),
    h("span", { class: "tooltip", style: side }, h("strong", {}, chart.nameOf(index)), lines),
  ];
}

/**
 * @param {Chart} chart
 * @param {number} length
 * @param {number} index The column that the keys start from.
 */
function handlers({ title, series, linkOf }, length, index) {
  const pointAt = (/** @type {number | null} */ wanted) => {
    const moved = wanted === null ? null : { title, index: Math.max(0, Math.min(length - 1, wanted)) };
    if (moved?.index !== cursor?.index || moved?.title !== cursor?.title) redraw();
    cursor = moved;
  };
  const columnUnder = (/** @type {MouseEvent} */ event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    return Math.floor(((event.clientX - left) / width) * length);
  };
  const open = () => {
    const column = cursor?.index ?? index;
    const address = series.some(({ values }) => values[column] > 0) && linkOf?.(column);
    pointAt(null);
    if (address) go(address);
  };
  return {
    onpointermove: (/** @type {PointerEvent} */ event) => event.pointerType === "mouse" && pointAt(columnUnder(event)),
    onpointerleave: (/** @type {PointerEvent} */ event) => event.pointerType === "mouse" && pointAt(null),
    // A finger cannot hover, so its first tap shows the tooltip and its second opens the column.
    onpointerdown(/** @type {PointerEvent} */ event) {
      opensOnClick = event.pointerType === "mouse" || (cursor?.title === title && cursor.index === columnUnder(event));
      pointAt(columnUnder(event));
    },
    onclick: () => opensOnClick && linkOf && open(),
    onfocus: () => cursor?.title === title || pointAt(index),
    onblur: () => cursor?.title === title && pointAt(null),
    onkeydown(/** @type {KeyboardEvent} */ press) {
      const targets = new Map(
        Object.entries({ ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: length, Escape: null }),
      );
      const target = targets.get(press.key);
      if (press.key === "Enter") open();
      if (target === undefined || press.altKey || press.metaKey) return;
      press.preventDefault();
      pointAt(target);
    },
  };
}

/**
 * @param {Chart} chart
 * @param {number} length
 */
function markLines({ marks }, length) {
  return marks.map(({ at, label }, number) => {
    const words = marks.length <= LABELLED_MARKS && h("span", { style: { top: `${number * 16}px` } }, label);
    return h(
      "span",
      { class: at < length / 2 ? "marker" : "marker late", style: { left: `${(at / length) * 100}%` } },
      label && words,
    );
  });
}

/**
 * @param {Chart} chart
 * @param {number} length
 */
function timeAxis({ tickOf }, length) {
  const spread = Array.from({ length: TICKS }, (_, number) => Math.round((number * (length - 1)) / (TICKS - 1)));
  const tick = (/** @type {number} */ index) => {
    const share = `${((index + 0.5) / length) * 100}%`;
    return h("span", { style: { left: share, translate: `-${share}` } }, tickOf(index));
  };
  return h("div", { class: "x-axis" }, [...new Set(spread)].map(tick));
}

/** @param {Chart} given */
export function chart(given) {
  const { title, series, format, nameOf } = given;
  const length = series[0].values.length;
  const whole = { ...given, marks: given.marks.filter((mark) => mark.at >= 0 && mark.at < length) };
  const totals = series[0].values.map((_, index) => series.reduce((sum, { values }) => sum + values[index], 0));
  const top = roundUp(totals.reduce((most, total) => Math.max(most, total), given.leastTop ?? 2));
  const pointed = cursor?.title === title && cursor.index < length ? cursor.index : null;
  const index =
    pointed ??
    Math.max(
      0,
      totals.findLastIndex((total) => total > 0),
    );
  const slider = {
    role: "slider",
    tabindex: 0,
    "aria-label": title,
    "aria-valuemin": 1,
    "aria-valuemax": length,
    "aria-valuenow": index + 1,
    "aria-valuetext": [nameOf(index), ...linesAbout(whole, index).map(([, words]) => words)].join(", "),
  };
  const plot = h(
    "div",
    { class: given.linkOf ? "plot opens" : "plot", ...slider, ...handlers(whole, length, index) },
    columns(series, top),
    markLines(whole, length),
    pointed !== null && tooltip(whole, pointed, length),
  );
  const scale = h(
    "div",
    { class: "y-axis" },
    [top, top / 2, 0].map((value) => h("span", {}, format(value))),
  );
  /** @type {[string, string][]} */
  const keys = series.length > 1 ? series.map(({ fill, name }) => [fill, name]) : [];
  if (whole.marks.length > 0) keys.push(["mark", whole.markName]);
  return [h("div", { class: "chart" }, scale, plot, timeAxis(whole, length)), legend(keys)];
}
