// A query as a plain tree, from one of Grafana's grammars.

import assert from "node:assert/strict";

export function parse(parser, query) {
  const plain = (node) => {
    assert.ok(!node.type.isError, `syntax error at ${node.from} of ${query}`);
    const children = [];
    for (let child = node.firstChild; child; child = child.nextSibling) {
      children.push(plain(child));
    }
    return { name: node.name, text: query.slice(node.from, node.to), children };
  };
  return plain(parser.parse(query).topNode);
}

export function child(node, name) {
  return node.children.find((it) => it.name === name);
}

/** The outermost nodes of a name, at any depth. */
export function find(node, name) {
  return node?.children.flatMap((it) => (it.name === name ? [it] : find(it, name))) ?? [];
}

export function unquote(text) {
  return text.startsWith("`") ? text.slice(1, -1) : JSON.parse(text);
}

export function milliseconds(duration) {
  const [, amount, unit] = duration.match(/^(\d+)(ms|s|m|h|d)$/);
  return amount * { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }[unit];
}
