// The part of Go's templates that `label_format` and `line_format` need here. Anything else fails.

import assert from "node:assert/strict";

const FUNCTIONS = {
  add: (...numbers) => numbers.reduce((sum, number) => sum + Number(number), 0),
  eq: (left, right) => left === right,
  default: (fallback, value) => value || fallback,
  unixEpoch: (time) => Math.floor(time / 1000),
  date(layout, time) {
    assert.equal(layout, "2006-01-02");
    return new Date(time).toISOString().slice(0, 10);
  },
};

function operand(word, entry) {
  if (word === "__timestamp__") {
    return entry.time;
  }
  return word.startsWith(".") ? (entry.fields[word.slice(1)] ?? "") : JSON.parse(word);
}

/** In a pipeline, each command's result is the last argument of the next. */
function evaluate(pipeline, entry) {
  let passed = [];
  for (const command of pipeline.split("|")) {
    const [head, ...words] = command.match(/"[^"]*"|\S+/g);
    const operands = words.map((word) => operand(word, entry));
    passed = [Object.hasOwn(FUNCTIONS, head) ? FUNCTIONS[head](...operands, ...passed) : operand(head, entry)];
  }
  return passed[0];
}

export function render(template, entry) {
  let output = "";
  let isShown = true;
  let hasChosen = false;
  template.split(/\{\{\s*(.*?)\s*\}\}/).forEach((part, index) => {
    const isAction = index % 2 === 1;
    const branch = isAction && part.match(/^(?:(else )?if (.*)|(else))$/);
    if (branch) {
      const [, isElseIf, condition, isElse] = branch;
      hasChosen &&= Boolean(isElseIf || isElse);
      isShown = !hasChosen && Boolean(isElse || evaluate(condition, entry));
      hasChosen ||= isShown;
    } else if (isAction && part === "end") {
      isShown = true;
    } else if (isShown) {
      output += isAction ? evaluate(part, entry) : part;
    }
  });
  return output;
}
