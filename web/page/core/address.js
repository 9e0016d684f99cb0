// The address holds the view and all its choices, so any state of the page can be shared or reloaded.

/** @typedef {Record<string, string | number | null>} Changes A null removes its parameter. */

/** A field's name takes the value that it must have, and `where` takes any condition. */
const FILTERS = ["where", ...(document.documentElement.dataset.fields ?? "").split(" ")];
/** With the filters, these go along from one view to the next. */
const SHARED = ["since", "until", "q"];
const CHOICES = /^(view|session|tab|order|after|turns?|by|all|cited|mark|event|dialog|(sort|page)(_\w+)?)$/;
const PAGES = /^(after|page)$/;
export const DIALOGS = ["event", "dialog"];
/** The value of `since` for a period with no start. */
export const ALL_TIME = "all";

/** How far back each view looks unless told otherwise. All but the overview's are the commands' own. */
const USUAL_SINCE = new Map(Object.entries({ overview: "24h", spend: "30d", findings: "7d" }));

const here = () => new URLSearchParams(location.search);

/** @param {string} name */
export const chosen = (name) => here().get(name);

export const viewName = () => chosen("view") ?? "sessions";

/** The filters, as pairs of name and value. */
export const conditions = () => [...here()].filter(([name]) => FILTERS.includes(name));

export function period() {
  const until = chosen("until");
  const usual = until ? undefined : USUAL_SINCE.get(viewName());
  return { since: chosen("since") ?? usual ?? ALL_TIME, until };
}

/**
 * Some of the address's choices, as the daemon takes them.
 * @param {string[]} names
 */
export const choices = (...names) => new URLSearchParams([...here()].filter(([name]) => names.includes(name)));

/**
 * The period and the filters, with some of the address's choices.
 * @param {string[]} names
 */
export function question(...names) {
  const parameters = choices("until", ...FILTERS, ...names);
  const { since } = period();
  if (since !== ALL_TIME) parameters.set("since", since);
  parameters.set("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  return parameters;
}

/**
 * @param {URLSearchParams} parameters
 * @param {Changes} changes
 */
function changed(parameters, changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) parameters.delete(name);
    else parameters.set(name, String(value));
  }
  return `/?${parameters}`;
}

/**
 * This address with some changes. All but a dialog's lead back to the first page of a list.
 * @param {Changes} changes
 */
export function link(changes) {
  const keepsPage = Object.keys(changes).every((name) => DIALOGS.includes(name));
  const kept = [...here()].filter(([name]) => !DIALOGS.includes(name) && (keepsPage || !PAGES.test(name)));
  return changed(new URLSearchParams(kept), changes);
}

/**
 * This address without one filter. Others may have the same name.
 * @param {string} name
 * @param {string} value
 */
export function linkWithout(name, value) {
  const parameters = new URL(link({ page: null }), location.href).searchParams;
  parameters.delete(name, value);
  return changed(parameters, {});
}

/**
 * Another view, with the same period, filters and search.
 * @param {string} view
 * @param {Changes} changes
 */
export const linkTo = (view, changes = {}) => changed(choices(...SHARED, ...FILTERS), { view, ...changes });

/**
 * Another view, with nothing carried over that could hide what the link is about.
 * @param {string} view
 * @param {Changes} changes
 */
export const freshLinkTo = (view, changes = {}) => changed(new URLSearchParams({ view }), changes);

/**
 * Takes out of the first address what the page has no use for, and gives the names of the unknown
 * parameters. The code or token has bought a session, and must not stay in the history.
 */
export function tidyAddress() {
  const parameters = here();
  parameters.delete("code");
  parameters.delete("token");
  const isKnown = (/** @type {string} */ name) => FILTERS.includes(name) || SHARED.includes(name) || CHOICES.test(name);
  const unknown = [...new Set(parameters.keys())].filter((name) => !isKnown(name));
  for (const name of unknown) parameters.delete(name);
  // The overview is the view that every filter applies to.
  if (!parameters.has("view")) parameters.set("view", parameters.size > 0 ? "overview" : "sessions");
  history.replaceState(history.state, "", `/?${parameters}`);
  return unknown;
}
