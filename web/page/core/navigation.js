// Follows links without loading the page again, and gives Back the place that was left.

import { DIALOGS, chosen, link, viewName } from "./address.js";
import { stopAiming } from "./aiming.js";
import { drawNow } from "./drawing.js";

/**
 * What an entry of the history remembers.
 * @typedef {{top: number, lists: Record<string, number>}} Scrolls
 * @typedef {{scrolls?: Scrolls, hasOpenedDialog?: boolean} | null} Entry
 */

const SAVING_DELAY_MS = 150;

/** @type {Scrolls | undefined} */
let scrollsToRestore = history.state?.scrolls;
let saving = 0;
let isGoingBack = false;

const hasDialog = () => DIALOGS.some((name) => chosen(name) !== null);

function saveScrolls() {
  clearTimeout(saving);
  if (scrollsToRestore) return;
  const lists = [...document.querySelectorAll(".scrolls")].map((list) => [list.id, list.scrollTop]);
  history.replaceState({ ...history.state, scrolls: { top: scrollY, lists: Object.fromEntries(lists) } }, "");
}

/**
 * It is tried after each drawing, because the page reaches its full height only with all its answers.
 * @param {boolean} isComplete
 */
export function restoreScrolls(isComplete) {
  if (!scrollsToRestore) return;
  scrollTo(0, scrollsToRestore.top);
  for (const [id, top] of Object.entries(scrollsToRestore.lists)) document.getElementById(id)?.scrollTo(0, top);
  if (isComplete) scrollsToRestore = undefined;
}

/**
 * Changes the address without a new entry in the history.
 * @param {string} address
 */
export function replace(address) {
  history.replaceState(history.state, "", address);
  drawNow();
}

/** @param {string} address */
export function go(address) {
  const lastView = viewName();
  const opensDialog = DIALOGS.some((name) => new URL(address, location.href).searchParams.has(name));
  stopAiming();
  scrollsToRestore = undefined;
  saveScrolls();
  // Back from a dialog's link leads to the list behind that dialog.
  if (hasDialog()) history.replaceState(null, "", address);
  else history.pushState({ hasOpenedDialog: opensDialog }, "", address);
  drawNow();
  if (viewName() !== lastView) scrollTo(0, 0);
  if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
}

export function closeDialog() {
  if (!hasDialog() || isGoingBack) return;
  /** @type {Entry} */
  const entry = history.state;
  // Going back takes a moment, in which a second click must not go back again.
  isGoingBack = entry?.hasOpenedDialog ?? false;
  if (isGoingBack) history.back();
  else replace(link({}));
}

/**
 * A link's `data-reveals` is a selector for the part of the page that it fills anew.
 * @param {MouseEvent} click
 */
function followLink(click) {
  const anchor = click.target instanceof Element && click.target.closest("a");
  if (!anchor || click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
  click.preventDefault();
  const selector = anchor.dataset.reveals;
  const around = selector ? anchor.closest(selector) : null;
  if (anchor.href !== location.href) go(anchor.href);
  const revealed = around ?? (selector ? document.querySelector(selector) : null);
  if (!revealed) return;
  const { top } = revealed.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) revealed.scrollIntoView();
}

export function startNavigation() {
  history.scrollRestoration = "manual";
  addEventListener("click", followLink);
  addEventListener("pagehide", saveScrolls);
  const saveSoon = () => {
    clearTimeout(saving);
    saving = setTimeout(saveScrolls, SAVING_DELAY_MS);
  };
  addEventListener("scroll", saveSoon, { capture: true });
  addEventListener("popstate", () => {
    clearTimeout(saving);
    isGoingBack = false;
    scrollsToRestore = history.state?.scrolls;
    drawNow();
  });
}
