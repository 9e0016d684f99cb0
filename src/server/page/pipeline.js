// The last receipts, and the accounts.

import { ask } from "./api.js";
import { card, el, empty, redraw, table, tiles, withCode } from "./dom.js";
import { ago, count } from "./format.js";

/**
 * @typedef {{name: string, state: "ok" | "failed" | "unproven", evidence: string, at: string, does_not_prove?: string, fix?: string}} Receipt
 * @typedef {{verdict: string, reason: string, checked_at: string, receipts: Receipt[]}} Check
 * @typedef {Record<typeof FATES[number], number> & {last_reply: {ok: boolean, message: string, time: string} | null}} Account
 * @typedef {object} Status
 * @property {Record<"spooled" | "turned_away" | "received" | "stored" | "settling", number> & {dropped: Record<string, number>}} payloads
 * @property {{kept: number, expired: number}} records
 * @property {{bytes: number, content: string}} store
 * @property {Record<string, {endpoint: string | null, streams: Record<string, Account>}>} exporters
 */

const FATES = /** @type {const} */ (["pending", "delivered", "rejected", "unconfirmed", "filtered", "expired"]);
const TONES = { ok: "good", failed: "bad", unproven: "warn" };

/** @param {Check | null} check */
function receipts(check) {
  if (!check) return card("No verdict yet", empty("A page that loads proves nothing about delivery. Run `hooktel doctor` to follow a canary through every boundary."));
  const cells = (/** @type {Receipt} */ it) => [
    el("span", { class: `badge ${check.verdict === "stale" ? "quiet" : TONES[it.state]}` }, it.state),
    it.name,
    [...withCode(it.evidence), el("div", { class: "quiet" }, withCode(it.fix ? `To fix: ${it.fix}` : it.does_not_prove ? `Does not prove ${it.does_not_prove}` : ""))],
  ];
  const tone = check.verdict === "healthy" ? "good" : check.verdict === "stale" ? "warn" : "bad";
  const heading = el("div", { class: "row" }, el("h1", { class: tone }, check.verdict), withCode(check.reason), el("span", { class: "quiet end" }, `checked ${ago(check.checked_at)}`));
  return el("section", { class: "card" }, heading, table(["Receipt", "Boundary", "Evidence"], check.receipts.map(cells)));
}

/** @param {Status} status */
function exporters(status) {
  const cells = (/** @type {[string, Account]} */ [stream, account]) => [
    stream,
    ...FATES.map((fate) => count(account[fate])),
    account.last_reply ? el("span", { class: !account.last_reply.ok && "bad" }, `${account.last_reply.message}, ${ago(account.last_reply.time)}`) : "–",
  ];
  const cards = Object.entries(status.exporters).map(([name, it]) => card(`Exporter ${name}: ${it.endpoint ?? ""}`, table(["Stream", ...FATES, "Last reply"], Object.entries(it.streams).map(cells))));
  return cards.length ? cards : [card("No exporter", empty("Nothing leaves this machine. To export, run `hooktel init --endpoint URL`."))];
}

/** @returns {import("./api.js").View} */
export function pipeline() {
  const element = el("div", { class: "stack" });
  const refresh = async () => {
    /** @type {{problems: string[], status: Status, check: Check | null}} */
    const { problems, status, check } = await ask("pipeline");
    const { payloads, records, store } = status;
    const dropped = Object.entries(payloads.dropped);
    const accounts = tiles([
      ["Received", count(payloads.received), `${payloads.spooled} in the spool`],
      ["Stored", count(payloads.stored), `${payloads.settling} settling`],
      ["Dropped", dropped.reduce((sum, [, number]) => sum + number, 0), dropped.map(([reason]) => reason).join(", ")],
      ["Turned away", payloads.turned_away],
      ["Records", count(records.kept), `${count(records.expired)} expired`],
      ["Store", `${(store.bytes / 2 ** 20).toFixed(1)} MiB`, `content: ${store.content}`],
    ]);
    redraw(element, problems.length > 0 && card("Now", problems.map((problem) => el("p", { class: "bad" }, problem))), receipts(check), accounts, ...exporters(status));
  };
  return { element, refresh, pace: 1000 };
}
