// The address holds the view and every filter, so any state of the page can be bookmarked or reloaded.

const NOT_FIELDS = ["view", "since", "until", "q", "code", "token"];
export const DEFAULT_RANGE = "1h";

export const here = () => new URLSearchParams(location.search);

/** The filters on fields, as pairs of name and value. */
export const conditions = () => [...here()].filter(([name]) => !NOT_FIELDS.includes(name));

/** The address's parameters as the daemon takes them. The search is the feed's alone. */
export function question(withSearch = false) {
  const parameters = here();
  if (!parameters.has("since")) parameters.set("since", DEFAULT_RANGE);
  if (!withSearch) parameters.delete("q");
  return parameters;
}

/**
 * This address with some parameters changed; null removes one.
 * @param {Record<string, string | null>} changes
 */
export function link(changes) {
  const parameters = here();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) parameters.delete(name);
    else parameters.set(name, value);
  }
  return `/?${parameters}`;
}

/**
 * Another view, with only the time range carried over.
 * @param {string} view
 * @param {Record<string, string>} [filters]
 */
export function linkTo(view, filters = {}) {
  const range = [...here()].filter(([name]) => name === "since" || name === "until");
  return `/?${new URLSearchParams([["view", view], ...range, ...Object.entries(filters)])}`;
}

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}
