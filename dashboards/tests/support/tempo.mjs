// Evaluates a TraceQL filter of one span: comparisons of text, joined by && and ||.

import assert from "node:assert/strict";
import { parser } from "@grafana/lezer-traceql";
import { attributesOf } from "../loki/ingest.mjs";
import { find, parse, unquote } from "./syntax.mjs";

const OPERATORS = {
  "&&": (left, right) => left && right,
  "||": (left, right) => left || right,
  "=": (left, right) => left === right,
  "=~": (left, right) => left !== undefined && new RegExp(`^(?:${right})$`).test(left),
};

function evaluate(node, span) {
  if (node.name === "Static") {
    return unquote(node.text);
  }
  if (node.name === "AttributeField") {
    const [scope, name] = node.children;
    return span[scope.text][name.text.replaceAll('"', "")];
  }
  assert.equal(node.name, "FieldExpression");
  const [left, operator, right] = node.children;
  return operator ? OPERATORS[operator.text](evaluate(left, span), evaluate(right, span)) : evaluate(left, span);
}

export class Tempo {
  #spans = [];

  push(request) {
    for (const { resource, scopeSpans } of request.resourceSpans) {
      for (const span of scopeSpans.flatMap((scope) => scope.spans)) {
        const attributes = { resource: attributesOf(resource.attributes), span: attributesOf(span.attributes) };
        this.#spans.push({ ...attributes, traceId: span.traceId, end: Number(span.endTimeUnixNano) / 1e6 });
      }
    }
  }

  /** The ids of the traces that have a span that matches. */
  search(query, from, to) {
    const [filter] = find(parse(parser, query), "FieldExpression");
    const found = this.#spans.filter((span) => from <= span.end && span.end < to && evaluate(filter, span));
    return [...new Set(found.map((span) => span.traceId))];
  }
}
