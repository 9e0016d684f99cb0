// Listens for the daemon's news, and knows whether the page is current.

import { askAgain, takeNews } from "./answers.js";
import { redraw } from "./drawing.js";
import { session } from "./signing.js";

/** The daemon sends something every two seconds. */
const SILENCE_MS = 4500;
const RETRY_MS = 1000;
/** A backend's failure, or a change in a session's state, need not store a record. */
const STATE_REFRESH_MS = 2000;
/** A period such as the last hour moves even when nothing happens. */
const QUIET_REFRESH_MS = 15000;

/** @type {{state: "connecting" | "live" | "stale", lastHeard: number}} */
export const connection = { state: "connecting", lastHeard: Date.now() };

/** @param {typeof connection.state} state */
function become(state) {
  if (connection.state !== state) redraw();
  connection.state = state;
}

function connect() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/news?token=${session()}`);
  const giveUp = () => {
    clearTimeout(watchdog);
    socket.onmessage = null;
    socket.onclose = null;
    socket.close();
    become("stale");
    setTimeout(connect, RETRY_MS);
  };
  let watchdog = setTimeout(giveUp, SILENCE_MS);
  socket.onclose = giveUp;
  socket.onmessage = (message) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, SILENCE_MS);
    connection.lastHeard = Date.now();
    become("live");
    const { type, last_id } = JSON.parse(message.data);
    // A hidden tab's timers are slowed down, and its socket is not.
    if (type === "news") takeNews(last_id);
    else if (document.hidden) askAgain(["now"]);
  };
}

export function startListening() {
  connect();
  setInterval(() => askAgain(["now", "pipeline"]), STATE_REFRESH_MS);
  setInterval(() => askAgain(), QUIET_REFRESH_MS);
  document.addEventListener("visibilitychange", () => askAgain());
}
