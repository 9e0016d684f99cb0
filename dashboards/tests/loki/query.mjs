// Evaluates LogQL by Loki's documented rules. It fails on anything that it does not know.
//
// A metric expression is compiled to a function from a time to a vector: a list of labels with a value.

import assert from "node:assert/strict";
import { parser } from "@grafana/lezer-logql";
import { child, find, milliseconds, parse } from "../support/syntax.mjs";
import { select } from "./pipeline.mjs";

const MAX_SERIES = 500;
/** From the loosest to the tightest. */
const PRECEDENCE = [["or"], ["unless"], ["==", ">=", ">"], ["+", "-"], ["*", "/"]];
const ARITHMETIC = { "+": (a, b) => a + b, "-": (a, b) => a - b, "*": (a, b) => a * b, "/": (a, b) => (b === 0 ? NaN : a / b) };
const COMPARISONS = { "==": (a, b) => a === b, ">=": (a, b) => a >= b, ">": (a, b) => a > b };

const sum = (values) => values.reduce((total, value) => total + value, 0);

function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const rank = share * (sorted.length - 1);
  const weight = rank % 1;
  return sorted[Math.floor(rank)] * (1 - weight) + sorted[Math.ceil(rank)] * weight;
}

const OVER_TIME = {
  count_over_time: (values) => values.length,
  sum_over_time: sum,
  max_over_time: (values) => Math.max(...values),
  last_over_time: (values) => values.at(-1),
  quantile_over_time: quantile,
};
const ACROSS_SERIES = { sum, count: (values) => values.length };

const keyOf = (labels) => JSON.stringify(Object.entries(labels).sort());

function groupingOf(node) {
  const grouping = child(node, "Grouping");
  assert.ok(!grouping || child(grouping, "By"), node.text);
  return grouping && find(grouping, "Identifier").map((it) => it.text);
}

/** Without a list of names, every label tells series apart. */
function aggregate(samples, names, reduce) {
  const groups = new Map();
  for (const { labels, value } of samples) {
    const kept = Object.fromEntries(Object.entries(labels).filter(([name, text]) => text !== "" && (names?.includes(name) ?? true)));
    const group = groups.get(keyOf(kept)) ?? { labels: kept, values: [] };
    group.values.push(value);
    groups.set(keyOf(kept), group);
  }
  return [...groups.values()].map(({ labels, values }) => ({ labels, value: reduce(values) }));
}

function rangeAggregation(node, entries) {
  const operation = child(node, "RangeOp").text;
  const range = child(node, "LogRangeExpr");
  const unwrapped = find(child(range, "UnwrapExpr"), "Identifier")[0]?.text;
  const isAdditive = ["count_over_time", "sum_over_time"].includes(operation);
  const names = groupingOf(node);
  assert.equal(Boolean(unwrapped), operation !== "count_over_time", `unwrap is wrong in ${node.text}`);
  assert.ok(!(isAdditive && names), `Loki refuses the grouping of ${node.text}`);
  const samples = select(entries, range)
    .filter(({ fields }) => !unwrapped || fields[unwrapped])
    .map(({ fields, time }) => ({ labels: fields, time, value: unwrapped ? Number(fields[unwrapped]) : 1 }));
  assert.ok(!samples.some(({ value }) => Number.isNaN(value)), `${unwrapped} is not always a number`);
  const [length, offset = 0] = find(range, "Duration").map((it) => milliseconds(it.text));
  const reduce = (values) => OVER_TIME[operation](values, Number(child(node, "Number")?.text));
  return (at) => {
    const end = at - offset;
    return aggregate(samples.filter(({ time }) => end - length < time && time <= end), names, reduce);
  };
}

function vectorAggregation(node, entries) {
  const operation = child(node, "VectorOp").text;
  const inner = compile(child(node, "MetricExpr"), entries);
  if (operation === "topk") {
    return (at) => inner(at).toSorted((a, b) => b.value - a.value).slice(0, Number(child(node, "Number").text));
  }
  return (at) => aggregate(inner(at), groupingOf(node) ?? [], ACROSS_SERIES[operation]);
}

/** Either side is a vector or a number. Vectors match on the labels in `on`, or else on all. */
function combine({ operator, on }, left, right) {
  const signature = (labels) => (on ? JSON.stringify(on.map((name) => labels[name])) : keyOf(labels));
  const partnerIn = (side, labels) =>
    Array.isArray(side) ? side.find((sample) => signature(sample.labels) === signature(labels))?.value : side;
  if (operator === "or") {
    return [...left, ...combine({ operator: "unless" }, right, left)];
  }
  if (operator === "unless") {
    return left.filter(({ labels }) => partnerIn(right, labels) === undefined);
  }
  return (Array.isArray(left) ? left : right).flatMap(({ labels, value }) => {
    const operands = [partnerIn(left, labels), partnerIn(right, labels)];
    if (operands.includes(undefined)) {
      return [];
    }
    if (operator in COMPARISONS) {
      return COMPARISONS[operator](...operands) ? [{ labels, value }] : [];
    }
    return [{ labels, value: ARITHMETIC[operator](...operands) }];
  });
}

/** The grammar knows no precedence, so a chain is flattened to operands with operators between them. */
function flatten(node) {
  const isWrapper = ["Expr", "MetricExpr"].includes(node.name) && node.text === node.children[0].text;
  if (isWrapper) {
    return flatten(node.children[0]);
  }
  if (node.name !== "BinOpExpr") {
    return [node];
  }
  const operator = node.children[1].text;
  const modifier = child(node, "BinOpModifier");
  assert.ok(!modifier.text || (operator === "unless" && /^on \([\w, ]+\)$/.test(modifier.text)), modifier.text);
  const on = modifier.text ? find(modifier, "LabelName").map((it) => it.text) : undefined;
  return [...flatten(node.children[0]), { operator, on }, ...flatten(node.children.at(-1))];
}

function compileChain(chain, entries) {
  for (const operators of PRECEDENCE) {
    const place = chain.findLastIndex((item) => operators.includes(item.operator));
    if (place > 0) {
      const [left, right] = [chain.slice(0, place), chain.slice(place + 1)].map((side) => compileChain(side, entries));
      return (at) => combine(chain[place], left(at), right(at));
    }
  }
  assert.equal(chain.length, 1, `the double does not know the operator ${chain[1]?.operator}`);
  return compile(chain[0], entries);
}

function compile(node, entries) {
  switch (node.name) {
    case "Expr":
    case "MetricExpr":
      return compile(node.children[0], entries);
    case "BinOpExpr":
      return compileChain(flatten(node), entries);
    case "RangeAggregationExpr":
      return rangeAggregation(node, entries);
    case "VectorAggregationExpr":
      return vectorAggregation(node, entries);
    case "LiteralExpr":
      return () => Number(node.text);
    case "VectorExpr":
      return () => [{ labels: {}, value: Number(child(node, "Number").text) }];
    default:
      return assert.fail(`the double does not know ${node.text}`);
  }
}

function withinLimit(series) {
  assert.ok(series.length <= MAX_SERIES, "maximum number of series reached");
  return series;
}

export class Loki {
  entries = [];

  isLogQuery(query) {
    return this.#expression(query).name === "LogExpr";
  }

  /** The newest entries first. The end is exclusive. */
  logs(query, from, to, limit) {
    const inRange = select(this.entries, this.#expression(query)).filter(({ time }) => from <= time && time < to);
    return inRange.reverse().slice(0, limit);
  }

  instant(query, at) {
    return withinLimit(compile(this.#expression(query), this.entries)(at));
  }

  /** Loki widens the range to whole steps. Each series has its labels, and points of a time and a value. */
  range(query, from, to, step) {
    const valuesAt = compile(this.#expression(query), this.entries);
    const series = new Map();
    for (let at = Math.floor(from / step) * step; at < to + step; at += step) {
      for (const { labels, value } of valuesAt(at)) {
        const known = series.get(keyOf(labels)) ?? { labels, points: [] };
        known.points.push([at, value]);
        series.set(keyOf(labels), known);
      }
    }
    return withinLimit([...series.values()]);
  }

  #expression(query) {
    return parse(parser, query).children[0].children[0];
  }
}
