// Fills in a dashboard's variables as Grafana does.

import assert from "node:assert/strict";
import { data } from "./grafana-data.mjs";

const REFERENCE = /\$([a-z]\w*)|\$\{([a-z]\w*)(?::(\w+))?\}/g;

function format(variable, value, how) {
  if (value === "$__all") {
    return variable.allValue;
  }
  const values = [value].flat();
  if (how === "regex") {
    const escaped = values.map(data.escapeRegex);
    return escaped.length === 1 ? escaped[0] : `(${escaped.join("|")})`;
  }
  // The Loki data source escapes a variable with several values, for use between double quotes.
  return variable.multi ? values.map((it) => data.escapeRegex(it).replaceAll("\\", "\\\\")).join("|") : value;
}

/** `chosen` holds what the viewer has typed or picked. */
export function interpolator(dashboard, chosen) {
  return (text) =>
    text.replace(REFERENCE, (_, bare, braced, how) => {
      const variable = dashboard.templating.list.find(({ name }) => name === (bare ?? braced));
      assert.ok(variable, `${bare ?? braced} is not declared`);
      return format(variable, chosen[variable.name] ?? variable.current?.value ?? "", how);
    });
}
