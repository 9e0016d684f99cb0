// Keeps the daemon's answers current. A view names the answers that it needs as it is drawn, and each
// is asked for again when there is news, for as long as it is on the page.

import { isAiming } from "./aiming.js";
import { redraw } from "./drawing.js";
import { noteRefusal, session } from "./signing.js";

/** @import { Answers } from "./types.js" */

/**
 * @typedef {object} Source
 * @property {keyof Answers} route
 * @property {URLSearchParams} parameters
 * @property {unknown} [answer]
 * @property {unknown} [shown] The answer that is drawn, which lags while the pointer aims at a row.
 * @property {string} [error]
 * @property {string} [shortfall] Says that its period reaches past what is kept.
 * @property {boolean} isLoading It has not been answered since it came onto the page.
 * @property {boolean} isOutdated There has been news since it was last asked for.
 * @property {boolean} isBusy It is being asked for, or rests after that.
 */

/** The least time between two askings, in milliseconds. */
const PACES = new Map(
  Object.entries({ feed: 200, now: 500, sessions: 1000, session: 1000, pipeline: 1000, findings: 5000, cited: 5000 }),
);
const USUAL_PACE_MS = 2000;
/** An answer rests this many times as long as it took, so the page cannot keep the daemon busy. */
const REST_FACTOR = 4;
/** Answers that have left the page are kept, so that Back can draw at once. */
const KEPT_SOURCES = 30;
/** The header has no rows, and the feed holds its own still so that it can count the new ones. */
const NEVER_HELD = ["now", "feed"];
const WITHOUT_PERIOD = ["now", "marks", "pipeline"];
const NO_DAEMON = "The daemon does not answer. Run `hooktel open` to start it.";

/** @type {Map<string, Source>} */
const sources = new Map();
/** @type {Map<keyof Answers, Source>} */
let onPage = new Map();
let lastOnPage = onPage;
let waiting = 0;
let newestId = 0;
let drawnId = 0;
let isReporting = false;

/** The daemon has understood a request, and turned it down. */
class Refusal extends Error {}

/**
 * @param {string} route
 * @param {URLSearchParams} parameters
 * @param {"GET" | "POST"} method
 */
async function send(route, parameters, method) {
  const offered = session();
  const headers = { authorization: `Bearer ${offered}` };
  const response = await fetch(`/api/${route}?${parameters}`, { method, headers });
  const answer = await response.json();
  if (response.status === 401) noteRefusal(offered);
  if (!response.ok) throw new Refusal(answer.error);
  return { answer, shortfall: response.headers.get("hooktel-shortfall") ?? undefined };
}

/**
 * @param {string} route
 * @param {URLSearchParams} parameters
 * @param {"GET" | "POST"} method
 */
export const ask = async (route, parameters, method = "GET") => (await send(route, parameters, method)).answer;

/** @param {unknown} error */
export const explain = (error) => (error instanceof Refusal ? error.message : NO_DAEMON);

/**
 * Tells the daemon, at most once a second, how far the page has drawn. `doctor` shows it.
 * @param {number} id
 */
function reportDrawn(id) {
  if (id === drawnId) return;
  drawnId = id;
  if (isReporting) return;
  isReporting = true;
  setTimeout(() => {
    isReporting = false;
    // A failure here also shows in the page's other requests.
    ask("drawn", new URLSearchParams({ id: String(drawnId) }), "POST").catch(() => {});
  }, 1000);
}

/** @param {Source} source */
async function refresh(source) {
  // A hidden tab keeps only its title current.
  const isWanted = onPage.get(source.route) === source && (!document.hidden || source.route === "now");
  if (!isWanted || !source.isOutdated || source.isBusy) return;
  const started = performance.now();
  const upTo = newestId;
  source.isOutdated = false;
  source.isBusy = true;
  try {
    const { answer, shortfall } = await send(source.route, source.parameters, "GET");
    // A wait can end without a record, and so without news.
    if (source.route === "now" && answer.waiting !== waiting) {
      waiting = answer.waiting;
      askAgain(["sessions", "session"]);
    }
    source.answer = answer;
    source.shortfall = WITHOUT_PERIOD.includes(source.route) ? undefined : shortfall;
    source.error = undefined;
    if (source.isLoading) source.shown = source.answer;
    if (source.route !== "now" && source.route !== "marks") reportDrawn(upTo);
  } catch (error) {
    source.error = explain(error);
  }
  source.isLoading = false;
  redraw();
  const rest = Math.max(PACES.get(source.route) ?? USUAL_PACE_MS, REST_FACTOR * (performance.now() - started));
  setTimeout(() => {
    source.isBusy = false;
    refresh(source);
  }, rest);
}

/**
 * Gives the latest answer, or `undefined` before the first. After a change of filter the last
 * answer stands in, dimmed, so that the page does not jump.
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {URLSearchParams} parameters
 * @returns {Answers[Route] | undefined}
 */
export function answerTo(route, parameters = new URLSearchParams()) {
  const key = `${route}?${parameters}`;
  const last = lastOnPage.get(route);
  let source = sources.get(key);
  if (!source || (source !== last && source !== onPage.get(route))) {
    const isSameSubject = ["session_id", "event_id", "cited"].every(
      (name) => last?.parameters.get(name) === parameters.get(name),
    );
    const answer = source?.answer ?? (isSameSubject ? last?.shown : undefined);
    source = { route, parameters, answer, shown: answer, isLoading: true, isOutdated: true, isBusy: false };
    sources.delete(key);
    sources.set(key, source);
  }
  onPage.set(route, source);
  if (!isAiming() || NEVER_HELD.includes(route)) source.shown = source.answer;
  const isUnusable = source.error !== undefined && source.error !== NO_DAEMON;
  return isUnusable ? undefined : /** @type {Answers[Route] | undefined} */ (source.shown);
}

/**
 * Describes the page, and asks for what it turned out to need.
 * @template T
 * @param {() => T} describe
 */
export function withAnswers(describe) {
  lastOnPage = onPage;
  onPage = new Map();
  const described = describe();
  onPage.forEach(refresh);
  const shown = [...onPage.values()];
  for (const [key, source] of [...sources].slice(0, -KEPT_SOURCES)) {
    if (!shown.includes(source)) sources.delete(key);
  }
  return described;
}

/** @param {keyof Answers} [route] Without one, any answer on the page counts. */
export const isLoading = (route) => [...onPage.values()].some((it) => it.isLoading && (!route || it.route === route));

export const errors = () => [...new Set([...onPage.values()].flatMap((source) => source.error ?? []))];

export const shortfall = () => [...onPage.values()].find((source) => source.shortfall)?.shortfall;

/** @param {(keyof Answers)[]} [routes] Without them, all the answers on the page. */
export function askAgain(routes) {
  for (const source of onPage.values()) {
    source.isOutdated ||= !routes || routes.includes(source.route);
    refresh(source);
  }
}

/** @param {number} lastId The id of the newest record in the store. */
export function takeNews(lastId) {
  newestId = lastId;
  askAgain();
}
