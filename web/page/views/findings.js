// What is worth fixing, with all the steps that each finding rests on.

import { chosen, freshLinkTo, link, linkTo, period, question } from "../core/address.js";
import { answerTo } from "../core/answers.js";
import { DAY_MS, counted, duration, joined, money } from "../core/format.js";
import { h } from "../core/render.js";
import { ORDERS, eventRow } from "../parts/events.js";
import { filterBar, nothingFound, periodInWords } from "../parts/filters.js";
import { card, cardWith, chooser, empty, note, pager, rowList, withCode } from "../parts/widgets.js";
import { comparisonCard, marksCard } from "./comparison.js";

/** @import { Finding } from "../core/types.js" */

const SHORT_PERIODS = ["15m", "1h", "6h", "24h"];
const OPEN_ITEMS = 8;

/** @param {Finding} finding */
function evidenceLinks({ id, finding, subject, cited, session_id, evidence }) {
  const to = (/** @type {string} */ href, /** @type {string} */ words) => h("a", { href }, words);
  const [eventId] = evidence.event_ids;
  const isDay = finding === "over_budget" && !session_id;
  const isJudgement = finding === "change_judged";
  const dayAfter = () => new Date(Date.parse(subject) + DAY_MS).toISOString().slice(0, 10);
  return [
    cited > 0 && chosen("cited") !== id && to(link({ cited: id }), `See the ${counted(cited, "step")} that it cites`),
    isJudgement &&
      h("a", { href: link({ mark: eventId, cited: null }), "data-reveals": "#comparison" }, "Compare before and after"),
    !isJudgement && cited === 0 && eventId && to(link({ event: eventId }), "See the record"),
    isDay &&
      to(freshLinkTo("sessions", { since: subject, until: dayAfter(), sort: "cost" }), "See that day's sessions"),
    session_id && to(linkTo("session", { session: session_id }), "Open the session"),
    !session_id &&
      evidence.session_ids.map((session) => to(linkTo("session", { session }), `Session ${session.slice(0, 8)}`)),
  ];
}

/**
 * @param {number | null} usd
 * @param {number} millis
 */
const amount = (usd, millis) =>
  [usd !== null && money(usd), millis > 0 && duration(millis)].filter(Boolean).join(" and ");

/** @param {Finding} finding */
function badgeOf({ fixed, stake_usd, stake_ms, cost_usd, cost_ms }) {
  const [stake, cost] = [amount(stake_usd, stake_ms), amount(cost_usd, cost_ms)];
  if (fixed) return h("span", { class: "badge good" }, "looks fixed");
  if (stake) return h("span", { class: "badge warn" }, `${stake} at stake`);
  return cost && h("span", { class: "badge" }, `it cost ${cost}`);
}

/** @param {Finding["items"]} items */
function itemList(items) {
  const entry = (/** @type {Finding["items"][number]} */ { name, count, stake_usd, stake_ms, alike }) =>
    h(
      "li",
      {},
      [name, ...(alike ?? [])].join(" / "),
      " ",
      h("span", { class: "quiet" }, joined(counted(count, "time"), amount(stake_usd, stake_ms) || null)),
    );
  const rest = items.slice(OPEN_ITEMS);
  return [
    items.length > 0 && h("ul", { class: "items" }, items.slice(0, OPEN_ITEMS).map(entry)),
    rest.length > 0 &&
      h("details", {}, h("summary", {}, `${rest.length} more`), h("ul", { class: "items" }, rest.map(entry))),
  ];
}

/** @param {Finding} finding */
function findingCard(finding) {
  const { paste, arithmetic } = finding;
  const title = `${finding.finding.replaceAll("_", " ")}: ${finding.subject}`;
  return h(
    "article",
    { key: finding.id, class: "card finding" },
    h("div", { class: "row" }, h("h2", { class: "grow" }, title), badgeOf(finding)),
    h("p", {}, withCode(finding.message)),
    itemList(finding.items),
    h("p", { class: "quiet" }, withCode(finding.suggestion), paste && [" For ", withCode(paste.place), ":"]),
    paste && h("pre", {}, paste.text),
    arithmetic && h("p", { class: "quiet" }, `Stake: ${arithmetic}.`),
    h("p", { class: "row" }, evidenceLinks(finding)),
  );
}

/** @param {number} count */
const smallerFindings = (count) =>
  count > 0 &&
  h("a", { href: link({ all: "yes" }) }, `Show ${counted(count, "finding")} worth less than a dollar or ten minutes`);

function citedSteps() {
  const answer = answerTo("cited", question("cited", "order", "page"));
  return [
    h("p", {}, h("a", { href: link({ cited: null, order: null }) }, "← All findings")),
    answer === null && card("No such finding", nothingFound("This finding does not stand")),
    answer && [
      findingCard(answer.finding),
      cardWith(
        "The steps that it cites",
        chooser("Order of the steps", "order", ORDERS),
        rowList({ class: "rows dated" }, answer.steps.rows.map(eventRow)),
        pager(answer.steps),
      ),
    ],
  ];
}

function noFindings() {
  const { since, until } = period();
  if (!until && !SHORT_PERIODS.includes(since))
    return card("No findings", nothingFound("Nothing stands out from chance"));
  const usual = h("a", { href: link({ since: null, until: null }) }, "Look at the last 7 days");
  return card("No findings", empty(`Nothing stands out from chance ${periodInWords()}.`, usual));
}

export function findings() {
  if (chosen("cited")) return [filterBar("Findings"), citedSteps()];
  const asked = question("all");
  const mark = chosen("mark");
  if (mark !== null) asked.set("label", mark);
  const answer = answerTo("findings", asked);
  const list =
    answer &&
    (answer.findings.length + answer.left_out === 0
      ? noFindings()
      : [
          note(`${counted(answer.findings.length, "finding")} ${periodInWords()}.`),
          answer.findings.map(findingCard),
          smallerFindings(answer.left_out),
        ]);
  const comparison = answer?.comparison;
  const aside = h(
    "div",
    { id: "comparison", class: "stack" },
    comparison && comparisonCard(comparison),
    marksCard(comparison?.mark),
  );
  return [filterBar("Findings"), h("div", { class: "split" }, h("div", { class: "stack" }, list), aside)];
}
