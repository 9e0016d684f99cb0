// How the pipeline stands now, what backends have refused, the last check, and the accounts.

import { answerTo, ask, askAgain, explain } from "../core/answers.js";
import { redraw } from "../core/drawing.js";
import { ago, capitalised, clock, exact } from "../core/format.js";
import { h } from "../core/render.js";
import { plainTable, table } from "../parts/table.js";
import { card, cardWith, empty, note, tiles, withCode } from "../parts/widgets.js";

/**
 * @import { Account, Check, Headline, Receipt, Refusal, Status } from "../core/types.js"
 * @import { Column } from "../parts/table.js"
 */

const FATES = /** @type {const} */ (["pending", "delivered", "rejected", "unconfirmed", "filtered", "expired"]);
const STATE_TONES = { failing: "bad", degraded: "warn", unchecked: "quiet", healthy: "good" };
const RECEIPT_TONES = { ok: "good", failed: "bad", unproven: "warn" };

let isChecking = false;
let checkFailure = "";

async function checkAgain() {
  if (isChecking) return;
  isChecking = true;
  checkFailure = "";
  redraw();
  try {
    await ask("check", new URLSearchParams(), "POST");
  } catch (error) {
    checkFailure = explain(error);
  }
  isChecking = false;
  askAgain();
  redraw();
}

/** @param {Headline} now */
function headline({ state, message, fix, problems }) {
  const told = (/** @type {{message: string, fix: string | null}} */ problem) => [
    h("p", {}, withCode(problem.message)),
    problem.fix && h("p", { class: "quiet" }, "To fix: ", withCode(problem.fix)),
  ];
  const button = h(
    "button",
    { onclick: checkAgain, "aria-disabled": String(isChecking) },
    isChecking ? "Checking…" : "Run the check",
  );
  return h(
    "section",
    { class: "card headline" },
    h("div", { class: "row" }, h("h2", { class: `grow ${STATE_TONES[state]}` }, capitalised(state)), button),
    told({ message, fix: state === "unchecked" ? null : fix }),
    problems.filter((problem) => problem.message !== message).map(told),
    checkFailure && h("p", { role: "alert", class: "bad" }, withCode(checkFailure)),
  );
}

/**
 * @param {Check | null} check
 * @param {boolean} holds
 */
function lastCheck(check, holds) {
  if (!check)
    return card(
      "No check yet",
      empty("A page that loads proves nothing about delivery. The check follows a test event through every boundary."),
    );
  const remark = (/** @type {Receipt} */ it) =>
    it.fix ? `To fix: ${it.fix}` : it.does_not_prove ? `Does not prove ${it.does_not_prove}` : "";
  /** @type {Column<Receipt>[]} */
  const columns = [
    {
      heading: "Receipt",
      cell: (it) => h("span", { class: `badge ${holds ? RECEIPT_TONES[it.state] : "quiet"}` }, it.state),
    },
    { heading: "Boundary", cell: (it) => it.name },
    { heading: "Evidence", class: "wide", cell: (it) => [withCode(it.evidence), h("small", {}, withCode(remark(it)))] },
  ];
  return cardWith(
    "The last check",
    h(
      "span",
      { class: "quiet" },
      holds ? `${check.verdict}, ${ago(check.checked_at)}` : `out of date, ${ago(check.checked_at)}`,
    ),
    !holds && note("These receipts no longer describe the pipeline."),
    plainTable("Receipts", columns, check.receipts, (it) => it.name),
  );
}

/** @param {Record<string, Refusal[]>} byExporter */
function refusals(byExporter) {
  const all = Object.entries(byExporter).flatMap(([exporter, own]) => own.map((refusal) => ({ exporter, ...refusal })));
  all.sort((left, right) => right.time.localeCompare(left.time));
  /** @type {Column<typeof all[number]>[]} */
  const columns = [
    { heading: "When", class: "unbroken", cell: (it) => clock(it.time), sortBy: (it) => Date.parse(it.time) },
    {
      heading: "Stream",
      class: "unbroken",
      cell: (it) => `${it.exporter} ${it.stream}`,
      sortBy: (it) => `${it.exporter} ${it.stream}`,
    },
    { heading: "Ids", class: "unbroken", cell: (it) => `${it.first_id} to ${it.last_id}` },
    { heading: "Why", class: "wide", cell: (it) => it.message, sortBy: (it) => it.message },
  ];
  const keyOf = (/** @type {typeof all[number]} */ it) => `${it.exporter} ${it.stream} ${it.first_id}`;
  return (
    all.length > 0 &&
    card("Refusals", note("The store remembers the last 1,000."), table("refusals", columns, all, keyOf))
  );
}

/** @param {Status} status */
function accounts({ payloads, records, store }) {
  const dropped = Object.entries(payloads.dropped);
  return tiles([
    ["Received", exact(payloads.received), `${exact(payloads.spooled)} in the spool`],
    ["Stored", exact(payloads.stored), `${exact(payloads.settling)} settling`],
    [
      "Dropped",
      exact(dropped.reduce((sum, [, number]) => sum + number, 0)),
      dropped.map(([reason]) => reason).join(", "),
    ],
    ["Turned away", exact(payloads.turned_away)],
    ["Records", exact(records.kept), `${exact(records.expired)} expired`],
    ["Store", `${(store.bytes / 2 ** 20).toFixed(1)} MiB`, `content: ${store.content}`],
  ]);
}

/** @param {Status} status */
function exporters({ exporters }) {
  const reply = (/** @type {Account} */ { last_reply }) =>
    last_reply ? h("span", { class: !last_reply.ok && "bad" }, `${last_reply.message}, ${ago(last_reply.time)}`) : "–";
  /** @type {Column<[string, Account]>[]} */
  const columns = [
    { heading: "Stream", cell: ([stream]) => stream },
    ...FATES.map((fate) => ({
      heading: capitalised(fate),
      class: "number",
      cell: (/** @type {[string, Account]} */ [, account]) => exact(account[fate]),
    })),
    { heading: "Last reply", class: "wide", cell: ([, account]) => reply(account) },
  ];
  const cards = Object.entries(exporters).map(([name, { endpoint, streams }]) =>
    cardWith(
      `Exporter ${name}`,
      h("code", {}, endpoint),
      plainTable(`Streams of ${name}`, columns, Object.entries(streams), ([stream]) => stream),
    ),
  );
  return cards.length > 0
    ? cards
    : card("No exporter", empty("Nothing leaves this machine. To export, run `hooktel init --endpoint URL`."));
}

export function pipeline() {
  const answer = answerTo("pipeline");
  return [
    h("h1", {}, "Pipeline"),
    answer && [
      headline(answer.status.now),
      refusals(answer.refusals),
      exporters(answer.status),
      lastCheck(answer.check, answer.status.now.last_check_holds),
      accounts(answer.status),
    ],
  ];
}
