// The records that match the page's filters. The daemon picks them, so the list is always what the
// store holds. It stands still while it is paused, aimed at, or about to lose a row that is in use.

import { chosen, link, question } from "../core/address.js";
import { isAiming } from "../core/aiming.js";
import { answerTo, isLoading } from "../core/answers.js";
import { redraw } from "../core/drawing.js";
import { h, isInUse } from "../core/render.js";
import { ORDERS, eventRow } from "../parts/events.js";
import { nothingFound, periodInWords, searchBox, widening } from "../parts/filters.js";
import { chooser, rowList } from "../parts/widgets.js";

/** @typedef {import("../core/types.js").Answers["feed"]} Stretch */

/** @type {{asked: string, stretch: Stretch} | null} */
let shown = null;
let isPaused = false;

/**
 * @param {Stretch} stretch
 * @param {Stretch} other
 */
function onlyIn(stretch, other) {
  const ids = new Set(other.records.map((record) => record.event_id));
  return stretch.records.filter((record) => !ids.has(record.event_id));
}

/**
 * @param {Stretch} old
 * @param {Stretch} latest
 */
function mustStandStill(old, latest) {
  const list = document.getElementById("feed");
  const isBeingRead = list !== null && (list.scrollTop > 0 || isInUse(list) || chosen("event") !== null);
  const wouldPushOut = latest.next !== null && onlyIn(old, latest).length > 0;
  return isPaused || isAiming() || (isBeingRead && wouldPushOut);
}

/**
 * @param {string} asked
 * @param {Stretch} latest
 */
function stretchToShow(asked, latest) {
  if (isLoading("feed")) return latest;
  if (shown?.asked !== asked || !mustStandStill(shown.stretch, latest)) shown = { asked, stretch: latest };
  return shown.stretch;
}

/**
 * @param {Stretch | undefined} stretch
 * @param {Stretch | undefined} latest
 */
function pauseButton(stretch, latest) {
  const unseen = stretch && latest ? onlyIn(latest, stretch).length : 0;
  const isHeld = isPaused || unseen > 0;
  const mayBeMore = unseen === latest?.records.length && latest.next !== null;
  const onclick = () => {
    isPaused = !isHeld;
    if (isHeld) {
      shown = null;
      document.getElementById("feed")?.scrollTo(0, 0);
    }
    redraw();
  };
  const news = unseen > 0 ? ` (${unseen}${mayBeMore ? "+" : ""} new)` : "";
  return h("button", { onclick, class: isHeld && "warn" }, isHeld ? `Resume${news}` : "Pause");
}

/**
 * @param {Stretch} stretch
 * @param {string} asked Each question has a list of its own, which starts at its top.
 */
function list({ records, next }, asked) {
  const search = chosen("q");
  const toStart =
    chosen("after") && h("a", { href: link({ after: null }), "data-reveals": "section" }, "Back to the start");
  const onward = next && h("a", { href: link({ after: next }), "data-reveals": "section" }, "Next");
  const ending = next ? `${records.length} events, and more follow` : "That is all";
  if (records.length === 0) return [nothingFound(search ? "No event has these words" : "There is no event"), toStart];
  return [
    search &&
      h("p", { class: "note" }, `Events with all these words ${periodInWords()}. `, widening("Search all time")),
    rowList({ id: "feed", key: asked, class: "rows dated scrolls" }, records.map(eventRow)),
    h("p", { class: "pager" }, h("span", { class: "grow" }, `${ending} ${periodInWords()}.`), toStart, onward),
  ];
}

export function feed() {
  const asked = question("q", "order", "after");
  const latest = answerTo("feed", asked);
  const stretch = latest && stretchToShow(String(asked), latest);
  return h(
    "section",
    { class: "card feed" },
    h(
      "div",
      { class: "row" },
      h("h2", { class: "grow" }, "Feed"),
      chooser("Order of the feed", "order", ORDERS),
      pauseButton(stretch, latest),
    ),
    searchBox("Search events"),
    stretch && list(stretch, String(asked)),
  );
}
