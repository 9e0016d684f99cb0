// A stream selector and the stages after it.

import assert from "node:assert/strict";
import { child, find, unquote } from "../support/syntax.mjs";
import { render } from "./template.mjs";

const LITERAL = String.raw`(?:[^\\.*+?()[\]{}|^$]|\\\W)+`;

/** Loki replaces some unanchored patterns in a label filter with a test for "contains". */
function labelPattern(pattern) {
  const withWildcard = new RegExp(String.raw`^(?:\.\*${LITERAL}(?:\.\*)?|${LITERAL}\.\*)$`);
  const isChoice = new RegExp(String.raw`^${LITERAL}(?:\|${LITERAL})+$`).test(pattern);
  if (withWildcard.test(pattern)) {
    return new RegExp(pattern);
  }
  if (isChoice) {
    // Go's parser joins neighbours that start alike, and Loki makes "contains" of the result.
    const words = pattern.split("|");
    const isJoined = (index) => [words[index - 1], words[index + 1]].some((other) => other?.[0] === words[index][0]);
    return new RegExp(words.map((word, index) => (isJoined(index) ? word : `^${word}$`)).join("|"));
  }
  return anchored(pattern);
}

function anchored(pattern) {
  return new RegExp(`^(?:${pattern})$`);
}

function matcher(node, compile) {
  const [name, operator, quoted] = node.children.map((it) => it.text);
  const operand = unquote(quoted);
  const pattern = operator.includes("~") ? compile(operand) : null;
  return (fields) => {
    const value = fields[name] ?? "";
    const matches = pattern ? pattern.test(value) : value === operand;
    return matches !== operator.startsWith("!");
  };
}

function labelFilter(node) {
  const [first, operator, second] = node.children;
  if (first.name === "Matcher") {
    return matcher(first, labelPattern);
  }
  if (first.name === "NumberFilter") {
    const [name, comparison, bound] = first.children.map((it) => it.text);
    assert.equal(comparison, ">");
    return (fields) => name in fields && Number(fields[name]) > Number(bound);
  }
  assert.equal(operator.name, "Or", node.text);
  const sides = [first, second].map(labelFilter);
  return (fields) => sides.some((holds) => holds(fields));
}

function extractJson(entry, names) {
  const parsed = JSON.parse(entry.line);
  for (const name of names.length > 0 ? names : Object.keys(parsed)) {
    entry.fields[name in entry.fields ? `${name}_extracted` : name] = String(parsed[name] ?? "");
  }
}

/** A stage changes an entry, and says whether to keep it. */
function stage(node) {
  const changing = (change) => (entry) => {
    change(entry);
    return true;
  };
  switch (node.name) {
    case "LabelFilter": {
      const holds = labelFilter(node);
      return (entry) => holds(entry.fields);
    }
    case "LabelParser":
    case "JsonExpressionParser": {
      assert.ok(child(node, "Json"), node.text);
      const names = find(node, "Identifier").map((it) => it.text);
      return changing((entry) => extractJson(entry, names));
    }
    case "LabelFormatExpr": {
      const [name, template] = [find(node, "Identifier")[0].text, unquote(find(node, "String")[0].text)];
      return changing((entry) => (entry.fields[name] = render(template, entry)));
    }
    case "LineFormatExpr":
      return changing((entry) => (entry.line = render(unquote(child(node, "String").text), entry)));
    default:
      return assert.fail(`the double does not know ${node.text}`);
  }
}

/** The entries that pass a node's selector and stages. Labels and metadata are both in `fields`. */
export function select(entries, node) {
  const selectors = find(child(node, "Selector"), "Matcher").map((it) => matcher(it, anchored));
  const stages = find(node, "PipelineStage").map((it) => stage(it.children.at(-1)));
  return entries
    .filter((entry) => selectors.every((holds) => holds(entry.labels)))
    .map(({ labels, metadata, line, time }) => ({ fields: { ...metadata, ...labels }, line, time }))
    .filter((entry) => stages.every((passes) => passes(entry)))
    .sort((earlier, later) => earlier.time - later.time);
}
