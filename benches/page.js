// Times the live page in Chromium: cargo build --release && HOOKTEL=$PWD/target/release/hooktel node benches/page.js

import { setTimeout as sleep } from "node:timers/promises";
import { call, launchBrowser, sandbox } from "../tests/web/support.js";

const percentile = (values, percent) => values.toSorted((a, b) => a - b)[Math.ceil((values.length * percent) / 100) - 1].toFixed(0);

const [box, browser] = [await sandbox(), await launchBrowser()];
const page = await browser.newPage();
const devtools = await page.context().newCDPSession(page);
await page.goto(box.address());
await page.getByRole("status").getByText("Live").waitFor();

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

async function heap() {
  await devtools.send("HeapProfiler.collectGarbage");
  return `${((await devtools.send("Runtime.getHeapUsage")).usedSize / 2 ** 20).toFixed(1)} MiB and ${await page.locator("*").count()} elements`;
}

await page.evaluate(() => {
  window.drawnAt = [];
  new MutationObserver((changes) => changes.some((it) => it.addedNodes.length) && window.drawnAt.push(Date.now())).observe(document.querySelector(".feed ol"), { childList: true });
});
const idle = await frames(2000);
const sentAt = [];
for (let number = 1; number <= 200; number++) {
  sentAt.push(Date.now());
  box.hook(call(`timed ${number}`, "git status"));
  await page.waitForFunction((count) => window.drawnAt.length >= count, number);
  await sleep(30);
}
const delays = (await page.evaluate(() => window.drawnAt)).map((at, index) => at - sentAt[index]).slice(0, sentAt.length);
console.log(`hook to browser: median ${percentile(delays, 50)} ms, p95 ${percentile(delays, 95)} ms; a frame takes ${percentile(idle, 50)} ms`);

let sent = 0;
for (const round of [1, 2]) {
  const [gaps, started, first] = [frames(20000), Date.now(), sent];
  while (Date.now() - started < 20000) {
    while (sent - first < (Date.now() - started) / 2) box.spool(call(`${sent++}`, `git show ${sent}`));
    box.hook(call(`${sent++}`, "make"));
    await sleep(30);
  }
  console.log(`after ${round * 20} s at 500 events/s: p95 frame ${percentile(await gaps, 95)} ms (idle ${percentile(idle, 95)} ms), ${await heap()}`);
}
await browser.close();
box.close();
