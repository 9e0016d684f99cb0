// Holds the page's session. It is in this origin's storage, which no other port of the host can read.

const KEY = "hooktel session";

const { dataset } = document.documentElement;
if (dataset.session) localStorage.setItem(KEY, dataset.session);
delete dataset.session;

/** @type {string | undefined} */
let refused;

/** It is read each time, because another tab may have signed in since. */
export const session = () => localStorage.getItem(KEY) ?? "";

export const isSignedOut = () => session() === "" || session() === refused;

/** @param {string} offered */
export function noteRefusal(offered) {
  refused = offered;
}
