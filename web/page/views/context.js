// A session's context, which is the prompt that every request sends again, and what made it expensive.

import { link } from "../core/address.js";
import {
  clock,
  cost,
  count,
  duration,
  exact,
  joined,
  moment,
  money,
  percent,
  tokens,
  withShortPath,
} from "../core/format.js";
import { h } from "../core/render.js";
import { chart } from "../parts/chart.js";
import { numbers, table } from "../parts/table.js";
import { card, cardWith, empty, note } from "../parts/widgets.js";

/** @import { CacheRewrite, Context, Jump, SessionDetail } from "../core/types.js" */

/** @type {Record<string, string>} */
const MISS_CAUSES = { pause: "The pause", model_change: "Another model", other: "Not known" };
const PAID_FOR = {
  fixed_start: "The fixed start",
  large_results: "Large results",
  conversation: "The conversation",
  cache_misses: "Cache misses",
  output: "The model's output",
  other: "Other",
};

/** @param {Context} context */
export function contextChart({ sizes, compactions, peak_tokens, context_window }) {
  const peak = peak_tokens ?? 0;
  const ofWindow = context_window && `${percent(peak / context_window)} of the window`;
  const compactionAt = (/** @type {string} */ time) => {
    const next = sizes.findIndex((size) => size.time > time);
    return { at: next < 0 ? sizes.length - 0.01 : next, label: "" };
  };
  const nameOf = (/** @type {number} */ index) => {
    const { time, cost_usd } = sizes[index];
    return joined(`Request ${index + 1}`, clock(time), cost_usd !== null && money(cost_usd));
  };
  return cardWith(
    "Context at each request",
    h("span", { class: "quiet" }, joined(`peak ${count(peak)} tokens`, ofWindow || null)),
    chart({
      title: "Context at each request",
      series: [{ name: "Tokens", fill: "model", values: sizes.map((size) => size.context_tokens) }],
      format: count,
      tickOf: (index) => moment(sizes[index].time),
      nameOf,
      marks: compactions.map(compactionAt),
      markName: "Compaction",
    }),
  );
}

/** @param {Jump} jump */
function causes(jump) {
  const cause = (/** @type {Jump["causes"][number]} */ { event_id, name, summary }) =>
    h("a", { class: "clip", href: link({ event: event_id }) }, joined(jump.in_subagent, name, withShortPath(summary)));
  return jump.causes.map(cause);
}

/** @param {Jump[]} jumps */
function jumpTable(jumps) {
  /** @type {import("../parts/table.js").Column<Jump>[]} */
  const columns = [
    { heading: "What came in", class: "subject", cell: causes },
    numbers("Tokens", (jump) => jump.tokens, count),
    numbers("Times sent", (jump) => jump.requests, exact),
    { heading: "When", class: "number", cell: (jump) => clock(jump.time), sortBy: (jump) => jump.time },
  ];
  return table("jumps", columns, jumps, (jump) => jump.time);
}

/** @param {CacheRewrite[]} rewrites */
function rewriteTable(rewrites) {
  /** @type {import("../parts/table.js").Column<CacheRewrite>[]} */
  const columns = [
    { heading: "When", cell: (rewrite) => clock(rewrite.time), sortBy: (rewrite) => rewrite.time },
    { heading: "Cause", cell: (rewrite) => MISS_CAUSES[rewrite.cause] },
    numbers("After a pause of", (rewrite) => rewrite.pause_ms, duration),
    numbers("Tokens", (rewrite) => rewrite.tokens, count),
    numbers("Extra cost", (rewrite) => rewrite.extra_usd, money),
  ];
  return table("rewrites", columns, rewrites, (rewrite) => rewrite.time);
}

/** @param {SessionDetail["subagents"]} subagents */
function subagentTable(subagents) {
  /** @type {import("../parts/table.js").Column<typeof subagents[number]>[]} */
  const columns = [
    { heading: "Type", cell: (row) => row.subagent_type ?? "other" },
    numbers("Calls", (row) => row.calls, exact),
    numbers("Tokens", (row) => (row.requests > 0 ? tokens(row) : null), count),
    numbers(
      "Cost",
      (row) => row.cost_usd,
      (_, row) => cost(row),
    ),
  ];
  return table("subagents", columns, subagents, (row) => row.subagent_type ?? "");
}

/** @param {Record<string, number>} paidFor */
function paidForTable(paidFor) {
  const parts = Object.entries(PAID_FOR).map(([key, name]) => ({ name, usd: paidFor[key] }));
  /** @type {import("../parts/table.js").Column<typeof parts[number]>[]} */
  const columns = [{ heading: "Part", cell: (part) => part.name }, numbers("Cost", (part) => part.usd, money)];
  return table(
    "paid",
    columns,
    parts.filter((part) => part.usd > 0),
    (part) => part.name,
  );
}

/** @param {SessionDetail} detail */
export function contextCauses({ anatomy, context, subagents }) {
  const none =
    context.sizes.length > 0
      ? "Nothing added 5,000 tokens at once."
      : "The agent has not said how large its requests were.";
  return [
    anatomy.paid_for && card("What the money paid for", paidForTable(anatomy.paid_for)),
    card("What made the context grow", context.jumps.length > 0 ? jumpTable(context.jumps) : empty(none)),
    context.cache_rewrites.length > 0 &&
      card(
        "Paid for again",
        note("These requests did not find their context in the provider's cache."),
        rewriteTable(context.cache_rewrites),
      ),
    subagents.length > 0 &&
      card("Subagents", note("The session's totals include their work."), subagentTable(subagents)),
  ];
}
