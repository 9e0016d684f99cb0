// Marks, which say when something was changed: reading them, and the dialog that sets one.

import { choices, chosen, link } from "../core/address.js";
import { answerTo, ask, askAgain, explain } from "../core/answers.js";
import { redraw } from "../core/drawing.js";
import { closeDialog } from "../core/navigation.js";
import { h } from "../core/render.js";
import { dialogHeading } from "./detail.js";
import { note } from "./widgets.js";

let failure = "";
let isSending = false;

/** The marks that bear on the project which the page shows, newest first. */
export const marks = () => answerTo("marks", choices("project")) ?? [];

export const markingLink = () => h("a", { href: link({ dialog: "mark" }) }, "Set a mark");

/** @param {SubmitEvent} submission */
async function submit(submission) {
  submission.preventDefault();
  const typed = new FormData(/** @type {HTMLFormElement} */ (submission.target));
  const [label, project, at] = ["label", "project", "at"].map((name) => String(typed.get(name)).trim());
  const parameters = new URLSearchParams({ label });
  if (project) parameters.set("project", project);
  if (at) parameters.set("at", new Date(at).toISOString());
  isSending = true;
  redraw();
  try {
    await ask("mark", parameters, "POST");
    askAgain();
    closeDialog();
  } catch (error) {
    failure = explain(error);
  }
  isSending = false;
  redraw();
}

export function markDialog() {
  if (chosen("dialog") !== "mark") {
    failure = "";
    return undefined;
  }
  const form = h(
    "form",
    { onsubmit: submit },
    note("A mark says when you changed something. Findings then compares the work before it with the work after it."),
    h("label", {}, "What changed", h("input", { name: "label", required: true, autofocus: true, autocomplete: "off" })),
    h("label", {}, "Project, or none for all", h("input", { name: "project", value: chosen("project") ?? "" })),
    h("label", {}, "When, or none for now", h("input", { name: "at", type: "datetime-local" })),
    failure && h("p", { role: "alert", class: "bad" }, failure),
    h("button", { type: "submit", disabled: isSending }, "Set the mark"),
  );
  return [dialogHeading("Set a mark"), form];
}
