// Numbers and times as people read them. Every time is in the browser's own zone.

/** @import { Figures } from "./types.js" */

export const UNKNOWN = "–";
export const MINUTE_MS = 60000;
export const DAY_MS = 86400000;

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const twoDigits = (/** @type {number} */ part) => String(Math.floor(part) % 60).padStart(2, "0");
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (seconds < 60) return `${(ms / 1000).toFixed(1)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${twoDigits(seconds)}s`;
  const hours = Math.floor(seconds / 3600);
  if (hours < 100) return `${hours}h ${twoDigits(seconds / 60)}m`;
  return `${Math.floor(hours / 24)}d${hours % 24 === 0 ? "" : ` ${hours % 24}h`}`;
}

/**
 * The time from a moment until now, in whole seconds.
 * @param {number | string} since
 */
export function elapsed(since) {
  const ms = Math.max(0, Date.now() - new Date(since).getTime());
  return ms < MINUTE_MS ? `${Math.floor(ms / 1000)}s` : duration(ms);
}

/** @param {string} time */
export const ago = (time) => `${elapsed(time).split(" ")[0]} ago`;

/** @param {Intl.DateTimeFormatOptions} options */
const formatOf = (options) => new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
const SECONDS = formatOf({ timeStyle: "medium" });
const MINUTES = formatOf({ timeStyle: "short" });
const DAY = formatOf({ month: "short", day: "numeric" });
const DAY_AND_YEAR = formatOf({ dateStyle: "medium" });
const WHOLE = formatOf({ dateStyle: "medium", timeStyle: "long" });

/** @param {number | string} time */
export function day(time) {
  const date = new Date(time);
  return (date.getFullYear() === new Date().getFullYear() ? DAY : DAY_AND_YEAR).format(date);
}

/**
 * @param {number | string} time
 * @param {Intl.DateTimeFormat} format
 */
function datedUnlessToday(time, format) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? format.format(date) : `${day(time)} ${format.format(date)}`;
}

/** @param {number | string} time */
export const clock = (time) => datedUnlessToday(time, SECONDS);

/** @param {number | string} time */
export const moment = (time) => datedUnlessToday(time, MINUTES);

/** @param {number | string} time */
export const wholeTime = (time) => WHOLE.format(new Date(time));

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const EXACT = new Intl.NumberFormat("en");

/** @param {number} number */
export const exact = (number) => EXACT.format(number);

/** @param {number} number */
export const count = (number) => (number < 10000 ? exact(number) : COMPACT.format(number));

/**
 * @param {number} number
 * @param {string} noun A noun whose plural ends in s.
 */
export const counted = (number, noun) => `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * Only none reads as 0%, and only all as 100%.
 * @param {number} share
 */
export function percent(share) {
  const rounded = Math.round(share * 100);
  if (rounded === 0 && share > 0) return "<1%";
  return rounded === 100 && share < 1 ? ">99%" : `${rounded}%`;
}

/** @param {number} dollars */
export function money(dollars) {
  const digits = dollars > 0 && dollars < 0.1 ? 4 : 2;
  return `$${dollars.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {Figures} it */
export const tokens = (it) => it.input_tokens + it.output_tokens + it.cache_read_tokens + it.cache_write_tokens;

/**
 * A cost that lacks a part says so with a plus, and an unknown one is never zero.
 * @param {{cost_usd: number | null, unpriced_requests: number, partly_priced_requests: number}} it
 */
export const cost = (it) =>
  it.cost_usd === null ? UNKNOWN : money(it.cost_usd) + (it.unpriced_requests || it.partly_priced_requests ? "+" : "");

/**
 * The same holds for a sum of times.
 * @param {number} ms
 * @param {number} timed
 * @param {number} untimed
 */
export const sumOfTimes = (ms, timed, untimed) => (timed === 0 ? UNKNOWN : duration(ms) + (untimed ? "+" : ""));

/** @param {Figures} it */
export const toolTime = (it) => sumOfTimes(it.total_ms, it.timed_calls, it.untimed_calls);

/** @param {Figures} it */
export const modelTime = (it) => sumOfTimes(it.model_ms, it.requests - it.untimed_requests, it.untimed_requests);

/** @param {Figures} it */
export function workTime(it) {
  const timed = it.timed_calls + it.requests - it.untimed_requests;
  return sumOfTimes(it.total_ms + it.model_ms, timed, it.untimed_calls + it.untimed_requests);
}

/**
 * A failure rate with the calls that it is a rate of.
 * @param {Figures} it
 */
export function failureRate(it) {
  const decided = it.passed_calls + it.failures;
  const base = decided === it.calls ? counted(decided, "call") : `the ${exact(decided)} that passed or failed`;
  const rate = it.failure_rate !== null && `${percent(it.failure_rate)} of ${base}`;
  return joined(rate, it.unknown_calls > 0 && `${exact(it.unknown_calls)} unknown`);
}

/** @param {(string | false | null | undefined)[]} parts */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * A row that is too narrow loses its end, which in a path is the part that matters.
 * @param {string | null | undefined} text
 */
export function withShortPath(text) {
  const names = text?.match(/^(\/|[A-Z]:\\)\S+$/) ? text.split(/(?=[/\\])/) : [];
  return names.length > 4 ? `…${names.slice(-3).join("")}` : text;
}
