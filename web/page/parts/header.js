// What every view shows: the way to the others, whether the page is current, and any trouble.

import { linkTo, viewName } from "../core/address.js";
import { answerTo, errors } from "../core/answers.js";
import { capitalised, clock } from "../core/format.js";
import { connection } from "../core/live.js";
import { h } from "../core/render.js";
import { withCode } from "./widgets.js";

/** @import { Headline } from "../core/types.js" */

const TABS = ["sessions", "overview", "spend", "findings", "permissions", "unused", "pipeline"];

const currentTab = () => (TABS.includes(viewName()) ? viewName() : "sessions");

/** @param {string} subject */
export function tabTitle(subject = capitalised(currentTab())) {
  const waiting = answerTo("now")?.waiting;
  return `${waiting ? `(${waiting}) waiting · ` : ""}${subject} · hooktel`;
}

function freshness() {
  if (connection.state === "stale")
    return { tone: "bad", words: `Stale since ${clock(connection.lastHeard)}, reconnecting` };
  if (errors().length > 0) return { tone: "bad", words: "Not updating" };
  return connection.state === "live" ? { tone: "good", words: "Live" } : { tone: "quiet", words: "Connecting" };
}

/** @param {Headline} headline */
function pipelineTrouble({ state, message, problems }) {
  // A check that has failed by itself only puts a badge on the tab. It does so wherever no agent is wired.
  if (problems.length === 0) return null;
  return h(
    "p",
    { role: "alert", class: `banner ${state === "failing" ? "bad" : "warn"}` },
    h("strong", {}, state === "failing" ? "The pipeline is failing: " : "Some data was refused: "),
    withCode(message),
    " ",
    h("a", { href: linkTo("pipeline") }, "See the fix"),
  );
}

export function header() {
  const now = answerTo("now");
  const tab = (/** @type {string} */ name) => {
    const waiting = name === "sessions" && now?.waiting;
    const isFailing = name === "pipeline" && now?.headline.state === "failing";
    const badge = [
      !!waiting && h("span", { class: "badge warn" }, `${waiting} waiting`),
      isFailing && h("span", { class: "badge bad" }, "failing"),
    ];
    return h("a", { href: linkTo(name), "aria-current": name === currentTab() && "page" }, capitalised(name), badge);
  };
  const { tone, words } = freshness();
  return h(
    "header",
    {},
    h(
      "div",
      { class: "bar" },
      h("strong", { class: "brand" }, h("img", { src: "/icon.svg", alt: "", width: 18, height: 18 }), "hooktel"),
      h("nav", { "aria-label": "Views" }, TABS.map(tab)),
      now?.sample && h("span", { class: "badge warn" }, "Sample data"),
      h("span", { role: "status", class: `freshness ${tone}` }, words),
    ),
    errors().map((error) => h("p", { key: error, role: "alert", class: "banner bad" }, withCode(error))),
    now && viewName() !== "pipeline" && pipelineTrouble(now.headline),
  );
}
