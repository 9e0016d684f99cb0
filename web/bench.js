// Times the live page in Chromium: cargo build --release && HOOKTEL=$PWD/target/release/hooktel node web/bench.js

import { setTimeout as sleep } from "node:timers/promises";
import { call, launchBrowser, sandbox } from "./tests/support.js";

const FLOOD_MS = 20000;
const EVENTS_A_SECOND = 500;
/** The feed asks at most five times a second, and an agent's calls are further apart than that. */
const CALL_GAP_MS = 300;

const percentile = (values, percent) =>
  values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1];

const box = await sandbox();
const browser = await launchBrowser();
const page = await browser.newPage();
const devtools = await page.context().newCDPSession(page);

async function open(view) {
  await page.goto(`${box.address()}&view=${view}`);
  await page.getByRole("status").getByText("Live").waitFor();
}

/** The gaps between frames over some time, which are long when the page is busy. */
const frames = (ms) =>
  page.evaluate(async (ms) => {
    const gaps = [];
    for (let last = performance.now(), end = last + ms; last < end; last += gaps.at(-1)) {
      await new Promise(requestAnimationFrame);
      gaps.push(performance.now() - last);
    }
    return gaps;
  }, ms);

async function size() {
  await devtools.send("HeapProfiler.collectGarbage");
  const { usedSize } = await devtools.send("Runtime.getHeapUsage");
  return `${(usedSize / 2 ** 20).toFixed(1)} MiB and ${await page.locator("*").count()} elements`;
}

async function hookToBrowser() {
  await open("overview");
  await page.evaluate(() => {
    window.drawnAt = {};
    const note = () => (window.drawnAt[document.querySelector(".feed li .mono")?.textContent] ??= Date.now());
    new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
  });
  const delays = [];
  for (let number = 1; number <= 100; number++) {
    const command = `git show ${number}`;
    const sentAt = Date.now();
    box.hook(call(`timed ${number}`, command));
    const drawnAt = await page.waitForFunction((command) => window.drawnAt[command], command);
    delays.push((await drawnAt.jsonValue()) - sentAt);
    await sleep(CALL_GAP_MS);
  }
  console.log(`hook to browser: median ${percentile(delays, 50)} ms, p95 ${percentile(delays, 95)} ms`);
}

let sent = 0;

async function flood(view) {
  await open(view);
  const idle = percentile(await frames(3000), 95);
  const measuring = frames(FLOOD_MS);
  const started = Date.now();
  const first = sent;
  while (Date.now() - started < FLOOD_MS) {
    const due = ((Date.now() - started) / 1000) * EVENTS_A_SECOND;
    while (sent - first < due) box.spool(call(`${sent++}`, `git show ${sent}`));
    box.hook(call(`${sent++}`, "make"));
    await sleep(30);
  }
  const gaps = await measuring;
  const busy = percentile(gaps, 95);
  const figures = `p95 frame ${busy.toFixed(0)} ms, ${(busy / idle).toFixed(1)} times idle; p99 ${percentile(gaps, 99).toFixed(0)} ms`;
  console.log(`${view} at ${EVENTS_A_SECOND} events/s: ${figures}; ${await size()}`);
}

try {
  await hookToBrowser();
  for (const view of ["overview", "sessions", "session", "overview"]) await flood(view);
} finally {
  await browser.close();
  box.close();
}
