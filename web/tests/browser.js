// Opens the live page in a real Chromium, which the tests of one file share.

import assert from "node:assert/strict";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { launchBrowser, sandbox } from "./support.js";

export const browser = await launchBrowser();
after(() => browser.close());

const PATIENCE_MS = 30000;

export const PHONE = { viewport: { width: 375, height: 700 }, hasTouch: true, isMobile: true };

/** Fails the test on a script error, a dialog or a request to any other origin. */
export async function open(t, address, options = {}) {
  const context = await browser.newContext({ locale: "en-US", timezoneId: "UTC", ...options });
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(new URL(address).origin) || faults.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  await isLive(page);
  return page;
}

export const isLive = (page) => page.getByRole("status").getByText("Live").waitFor();

/** Opens an address's query on a new home. `fill` runs before the daemon starts. */
export async function start(t, query, { config, fill = () => {}, ...options } = {}) {
  const box = await sandbox(config);
  let page;
  try {
    fill(box);
    page = await open(t, `${box.address()}&${query}`, options);
  } finally {
    t.after(box.close);
  }
  return { box, page, feed: page.locator("#feed li") };
}

/** Waits until a locator has this many elements. */
export async function exactly(locator, count) {
  const deadline = Date.now() + PATIENCE_MS;
  let found = await locator.count();
  while (found !== count && Date.now() < deadline) {
    await sleep(20);
    found = await locator.count();
  }
  assert.equal(found, count);
}

export const card = (page, title) =>
  page.locator(".card", { has: page.getByRole("heading", { name: title, exact: true }) });

export const follow = (scope, name) => scope.getByRole("link", { name, exact: typeof name === "string" }).click();

export const openTab = (page, name) => follow(page.getByRole("navigation"), new RegExp(`^${name}`));

/** The page's answers have all come. */
export const settled = (page) => page.locator("main:not(.dimmed)").waitFor();

/** Sends a payload again and again while `work` runs. */
export async function whileSending(box, payloadOf, work) {
  let isDone = false;
  const sending = (async () => {
    for (let number = 0; !isDone; number++) {
      for (let more = 0; more < 10; more++) box.spool(payloadOf(`${number}.${more}`));
      box.hook(payloadOf(`${number}`));
      await sleep(50);
    }
  })();
  try {
    await work();
  } finally {
    isDone = true;
    await sending;
  }
}
