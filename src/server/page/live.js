// The stream of new records, and the page's honesty about whether it is current.

import { byId } from "./dom.js";
import { clock } from "./format.js";

/** The daemon sends something every two seconds. */
const SILENCE_MS = 4500;
const RETRY_MS = 1000;

/** @param {boolean} live @param {string} words */
function show(live, words) {
  const freshness = byId("freshness");
  if (freshness.textContent !== words) freshness.textContent = words;
  freshness.className = live ? "live" : "stale";
  document.body.classList.toggle("stale", !live);
}

/**
 * Follows the stream for good. After a break it resumes from the last id, so nothing is missed or seen twice.
 * @param {(events: import("./api.js").Event[], resumed: boolean) => void} take
 */
export function follow(take) {
  /** @type {number | undefined} */
  let lastId;
  let lastHeard = Date.now();
  const connect = () => {
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/stream?heartbeat=true${lastId === undefined ? "" : `&after=${lastId}`}`);
    const giveUp = () => {
      clearTimeout(watchdog);
      socket.onmessage = socket.onclose = null;
      socket.close();
      show(false, `Stale since ${clock(lastHeard)}, reconnecting`);
      setTimeout(connect, RETRY_MS);
    };
    let watchdog = setTimeout(giveUp, SILENCE_MS);
    socket.onclose = giveUp;
    socket.onmessage = (message) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(giveUp, SILENCE_MS);
      lastHeard = Date.now();
      show(true, "Live");
      const { type, data } = JSON.parse(message.data);
      if (type === "heartbeat") return;
      const events = type === "initial" ? data : [data];
      lastId = events.at(-1)?.id ?? lastId ?? 0;
      take(events, type === "initial");
    };
  };
  connect();
}

let drawnId = 0;
let reporting = false;

/**
 * Tells the daemon, at most once a second, how far the page has drawn. `doctor` shows it.
 * @param {number} id
 */
export function reportDrawn(id) {
  if (id <= drawnId) return;
  drawnId = id;
  if (reporting) return;
  reporting = true;
  setTimeout(() => {
    reporting = false;
    // A failure here shows as a stale stream.
    fetch(`/api/drawn?id=${drawnId}`, { method: "POST" }).catch(() => {});
  }, 1000);
}
