// One record with all its fields.

import { byId, el } from "./dom.js";
import { linkTo } from "./place.js";

/** Names that only repeat a field, for other clients of the stream. */
const ALIASES = ["source_app", "hook_event_type", "timestamp"];
const FILTERABLE = ["event_type", "agent_tool", "project", "model", "tool_name", "tool_type", "bash_cli", "mcp_server", "skill", "subagent_type", "outcome", "turn_id"];

/** @param {import("./api.js").Event} event */
export function showDetail(event) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("detail"));
  const close = el("button", { class: "end" }, "Close");
  close.onclick = () => dialog.close();
  const fields = Object.entries(event).filter(([name, value]) => value !== "" && !ALIASES.includes(name));
  const entries = fields.flatMap(([name, value]) => {
    const view = name === "session_id" ? "session" : FILTERABLE.includes(name) && "overview";
    const shown = view ? el("a", { href: linkTo(view, { [name]: String(value) }) }, String(value)) : String(value);
    return [el("dt", { class: "quiet" }, name), el("dd", { class: "mono" }, shown)];
  });
  dialog.replaceChildren(el("div", { class: "row" }, el("h1", {}, event.event_type), close), el("dl", {}, entries));
  dialog.showModal();
}
