// Draws the view that the address names, between the header and any open dialog.

import { tidyAddress, viewName } from "./core/address.js";
import { watchPointer } from "./core/aiming.js";
import { errors, isLoading, shortfall, withAnswers } from "./core/answers.js";
import { startDrawing } from "./core/drawing.js";
import { connection, startListening } from "./core/live.js";
import { closeDialog, restoreScrolls, startNavigation } from "./core/navigation.js";
import { h, render } from "./core/render.js";
import { isSignedOut } from "./core/signing.js";
import { eventDialog } from "./parts/detail.js";
import { header, tabTitle } from "./parts/header.js";
import { markDialog } from "./parts/marking.js";
import { findings } from "./views/findings.js";
import { overview } from "./views/overview.js";
import { permissions } from "./views/permissions.js";
import { pipeline } from "./views/pipeline.js";
import { session, sessionTitle } from "./views/session.js";
import { sessions } from "./views/sessions.js";
import { spend } from "./views/spend.js";
import { unused } from "./views/unused.js";

const VIEWS = new Map(Object.entries({ sessions, session, overview, spend, findings, permissions, unused, pipeline }));

const ignored = tidyAddress();
const firstAddress = location.search;

/** The browser tells of a closing a moment late, when the next dialog may already be open. */
function followClosing() {
  if (!document.querySelector("dialog")?.open) closeDialog();
}

function describeSigningIn() {
  const how = ["Run ", h("code", {}, "hooktel open"), " in a terminal. Its address works once, within ten minutes."];
  const main = h("main", {}, h("h1", {}, "This browser is not signed in to hooktel"), h("p", {}, how));
  return { page: h("body", {}, main, h("dialog", {})), title: "Sign in to hooktel", hasDialog: false };
}

function describePage() {
  const view = (VIEWS.get(viewName()) ?? sessions)();
  const dialog = eventDialog() ?? markDialog();
  const isDimmed = isLoading() || errors().length > 0 || connection.state === "stale";
  const hasIgnored = ignored.length > 0 && location.search === firstAddress;
  const page = h(
    "body",
    {},
    header(),
    h(
      "main",
      { tabindex: -1, class: isDimmed && !dialog && "dimmed" },
      hasIgnored &&
        h("p", { class: "quiet ignored" }, `Ignored, because no field has this name: ${ignored.join(", ")}`),
      shortfall() && h("p", { class: "quiet ignored" }, shortfall()),
      h("div", { key: viewName(), class: "stack" }, view),
    ),
    h("dialog", { "aria-labelledby": dialog && "dialog-title", oncancel: closeDialog, onclose: followClosing }, dialog),
  );
  return { page, title: tabTitle(sessionTitle()), hasDialog: dialog !== undefined };
}

function draw() {
  const { page, title, hasDialog } = withAnswers(isSignedOut() ? describeSigningIn : describePage);
  render(document.body, page);
  if (document.title !== title) document.title = title;
  const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
  if (hasDialog && !dialog.open) dialog.showModal();
  if (!hasDialog && dialog.open) dialog.close();
  restoreScrolls(!isLoading());
}

startNavigation();
watchPointer();
startDrawing(draw);
startListening();
