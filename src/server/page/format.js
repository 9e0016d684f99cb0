// Numbers and times as people read them.

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  const two = (/** @type {number} */ part) => String(Math.floor(part) % 60).padStart(2, "0");
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (seconds < 60) return `${(ms / 1000).toFixed(1)}s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}m ${two(seconds)}s`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)}h ${two(seconds / 60)}m` : `${Math.floor(seconds / 86400)}d`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const dayAndTime = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

export const count = (/** @type {number} */ number) => (number < 10000 ? String(number) : compact.format(number));
export const counted = (/** @type {number} */ number, /** @type {string} */ noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (/** @type {number} */ share) => `${Math.round(share * 100)}%`;
export const money = (/** @type {number} */ dollars) => `$${dollars.toFixed(dollars < 0.1 ? 4 : 2)}`;
export const clock = (/** @type {number | string} */ time) => timeOfDay.format(new Date(time));
export const moment = (/** @type {number | string} */ time) => dayAndTime.format(new Date(time));
export const ago = (/** @type {string} */ time) => `${duration(Math.max(0, Date.now() - Date.parse(time))).replace(/^\d+ms/, "0s").replace(/\.\d|\s\d+s/, "")} ago`;

/** @param {import("./api.js").Figures} figures */
export const tokens = (figures) => figures.input_tokens + figures.output_tokens + figures.cache_read_tokens + figures.cache_write_tokens;

/**
 * A cost that lacks some requests says so, and an unknown one is never zero.
 * @param {import("./api.js").Figures} figures
 */
export const cost = (figures) => (figures.cost_usd === null ? "–" : money(figures.cost_usd) + (figures.unpriced_requests ? "+" : ""));

/**
 * A sum of times that lacks some parts says so, and an unknown one is never zero.
 * @param {number} ms @param {number} timed @param {number} untimed
 */
const timeOf = (ms, timed, untimed) => (timed === 0 ? "–" : duration(ms) + (untimed ? "+" : ""));

/** @param {import("./api.js").Figures} figures */
export const toolTime = (figures) => timeOf(figures.total_ms, figures.timed_calls, figures.untimed_calls);

/** @param {import("./api.js").Figures} figures */
export const modelTime = (figures) => timeOf(figures.model_ms, figures.requests - figures.untimed_requests, figures.untimed_requests);
