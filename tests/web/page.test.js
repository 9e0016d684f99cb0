// The live page in a real Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { after, test } from "node:test";
import { BINARY, call, launchBrowser, sandbox } from "./support.js";

const browser = await launchBrowser();
after(() => browser.close());

/** Opens the page, and fails the test on a script error, a dialog or a request to any other origin. */
async function open(t, address, options = {}) {
  const page = await browser.newPage(options);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (request) => request.url().startsWith(new URL(address).origin) || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  await page.getByRole("status").getByText("Live").waitFor();
  return page;
}

async function start(t, config) {
  const box = await sandbox(config);
  const page = await open(t, box.address());
  t.after(box.close);
  return { box, page, rows: page.locator(".feed li") };
}

const exactly = async (locator, count) => {
  await locator.nth(count).waitFor({ state: "detached" });
  if (count) await locator.nth(count - 1).waitFor();
  assert.equal(await locator.count(), count);
};

test("events appear live, and the daemon learns what was drawn", async (t) => {
  const { box, page, rows } = await start(t);
  await page.getByText("If none is wired yet").waitFor();
  assert.doesNotMatch(page.url(), /code|token/);
  const reported = page.waitForResponse(/drawn\?id=1$/);
  box.hook(call("a", "git push"));
  await rows.getByText("git push").waitFor();
  await page.getByRole("link", { name: /git.*1 call/ }).waitFor();
  await reported;
  assert.match(spawnSync(BINARY, ["doctor"], { env: box.env, cwd: box.home, encoding: "utf8" }).stdout, /a page drew id 1 /);
  await page.getByRole("link", { name: "Pipeline" }).click();
  await page.getByRole("heading", { name: "manifest_drift" }).waitFor();
});

test("a bar filters the feed, and the address holds the filters", async (t) => {
  const { box, page, rows } = await start(t);
  [call("a", "git push", { error: "Exit code 1" }), call("b", "git pull"), call("c", "make")].forEach(box.hook);
  await page.getByRole("link", { name: /^git.*2 calls.*50% failed/ }).click();
  await exactly(rows, 2);
  assert.match(page.url(), /bash_cli=git/);
  box.hook(call("d", "make all"));
  box.hook(call("e", "git log"));
  await rows.getByText("git log").waitFor();
  await exactly(rows, 3);
  await page.getByRole("searchbox").fill("PULL");
  await exactly(rows, 1);
  await page.reload();
  await exactly(rows, 1);
  await page.getByRole("searchbox").fill("");
  await exactly(rows, 3);
  await page.getByRole("link", { name: "Remove the filter bash_cli = git" }).click();
  await exactly(rows, 5);
  await page.locator(".columns a").last().click();
  assert.match(page.url(), /since=.*until=/);
  await rows.getByText("git log").waitFor();
  await page.goBack();
  await page.goBack();
  await exactly(rows, 3);
});

test("pause holds the feed, and the keyboard reaches a record and its session", async (t) => {
  const { box, page, rows } = await start(t);
  await page.getByRole("button", { name: "Pause" }).click();
  box.hook(call("a", "make"));
  await page.getByRole("button", { name: "Resume (1 new)" }).waitFor();
  await exactly(rows, 0);
  await page.keyboard.press("Enter");
  await exactly(rows, 1);
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").getByRole("link", { name: "session-1" }).press("Enter");
  await page.getByRole("button", { name: /make · 1.2s · ok/ }).waitFor();
});

test("a killed daemon shows as stale, and the page recovers without a gap", async (t) => {
  const { box, page, rows } = await start(t);
  box.hook(call("0", "step 0"));
  await exactly(rows, 1);
  process.kill(box.pid(), "SIGKILL");
  await page.getByText(/Stale since/).waitFor();
  for (let number = 1; number < 20; number++) box.spool(call(`${number}`, `step ${number}`));
  box.hook(call("20", "step 20"));
  await page.getByRole("status").getByText("Live").waitFor();
  await exactly(rows, 21);
  assert.deepEqual(await rows.locator(".mono").allTextContents(), Array.from({ length: 21 }, (_, number) => `step ${20 - number}`));
});

test("a silent daemon shows as stale too", async (t) => {
  const { box, page } = await start(t);
  const pid = box.pid();
  process.kill(pid, "SIGSTOP");
  await page.getByText(/Stale since/).waitFor().finally(() => process.kill(pid, "SIGCONT"));
  await page.getByRole("status").getByText("Live").waitFor();
});

test("markup in a payload stays text in every view", async (t) => {
  const { box, page, rows } = await start(t, '[store]\ncontent = "full"');
  const markup = `"'><img src=x onerror=alert(1)><script>alert(2)<\\script>`;
  const place = { session_id: markup, prompt_id: markup, cwd: markup, model: markup };
  box.hook({ ...place, hook_event_name: "UserPromptSubmit", prompt: markup });
  for (let number = 0; number < 25; number++) box.spool(call(`${number}`, markup, { ...place, tool_name: `mcp__${markup}__x`, error: markup }));
  box.run(["mark", markup]);
  box.hook({ ...place, hook_event_name: markup });
  await rows.first().click();
  const showsItAsText = async (scope) => {
    await scope.getByText("<img src=x").first().waitFor();
    assert.equal(await page.locator("main img, dialog img, body script").count(), 0);
  };
  await showsItAsText(page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  await showsItAsText(page.locator(".share"));
  await page.getByRole("link", { name: "Findings" }).click();
  await showsItAsText(page.locator("article"));
  await page.getByRole("link", { name: "Sessions" }).click();
  await showsItAsText(page.locator("tbody"));
  await page.locator("tbody a").click();
  await showsItAsText(page.locator(".turn"));
});

test("the feed keeps a fixed number of rows under a flood", async (t) => {
  const { box, rows } = await start(t);
  for (let number = 0; number < 2000; number++) box.spool(call(`${number}`, `step ${number}`));
  box.hook(call("last", "the end"));
  await rows.getByText("the end").waitFor();
  await exactly(rows, 200);
});

test("the demo fills every view, and each fits 400 px", async (t) => {
  const box = await sandbox();
  const demo = JSON.parse(box.run(["demo", "--no-open", "--json"]));
  const page = await open(t, demo.url, { viewport: { width: 400, height: 800 } });
  t.after(() => {
    box.run(["stop", "--home", demo.home]);
    box.close();
  });
  const fits = async (words) => {
    await page.getByText(words).first().waitFor();
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), words);
  };
  await fits("Sample data");
  await fits("Shell commands");
  for (const [view, words] of [["Findings", "The change reduced failures"], ["Pipeline", "No verdict yet"], ["Sessions", "waiting for you"]]) {
    await page.getByRole("link", { name: view }).click();
    await fits(words);
  }
  await page.locator("tbody a").first().click();
  await fits("↳ code-reviewer");
});
