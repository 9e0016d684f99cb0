// The page as a whole: staying live, keeping text as text, and being fit for any screen and reader.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import axe from "axe-core";
import { PHONE, exactly, follow, isLive, open, openTab, settled, start } from "./browser.js";
import { BINARY, call, sandbox } from "./support.js";

test("events appear live, and the daemon learns what was drawn", async (t) => {
  const { box, page, feed } = await start(t, "");
  await page.getByText("Nothing is stored yet").waitFor();
  assert.match(page.url(), /\?view=sessions$/);
  await openTab(page, "Overview");
  const reported = page.waitForResponse(/drawn\?id=1$/);
  box.hook(call("a", "git push"));
  await feed.getByText("git push").waitFor();
  await page.getByRole("link", { name: /git.*1 call/ }).waitFor();
  await reported;
  const doctor = spawnSync(BINARY, ["doctor", "--verbose"], { env: box.env, cwd: box.home, encoding: "utf8" });
  assert.match(doctor.stdout, /a page drew id 1 /);
});

test("a killed daemon shows as stale, and the page recovers without a gap", async (t) => {
  const { box, page, feed } = await start(t, "view=overview");
  box.hook(call("0", "step 0"));
  await exactly(feed, 1);
  process.kill(box.pid(), "SIGKILL");
  await page.getByText(/Stale since/).waitFor();
  for (let number = 1; number < 20; number++) box.spool(call(`${number}`, `step ${number}`));
  box.hook(call("20", "step 20"));
  await isLive(page);
  await exactly(feed, 21);
  const newestFirst = Array.from({ length: 21 }, (_, number) => `step ${20 - number}`);
  assert.deepEqual(await feed.locator(".words").allTextContents(), newestFirst);
});

test("a silent daemon shows as stale too", async (t) => {
  const { box, page } = await start(t, "");
  const pid = box.pid();
  process.kill(pid, "SIGSTOP");
  await page
    .getByText(/Stale since/)
    .waitFor()
    .finally(() => process.kill(pid, "SIGCONT"));
  await isLive(page);
});

test("markup in a payload stays text in every view", async (t) => {
  const { box, page, feed } = await start(t, "view=overview", { config: '[store]\ncontent = "full"' });
  const markup = `"'><img src=x onerror=alert(1)><script>alert(2)<\\script>`;
  const place = { session_id: markup, prompt_id: markup, cwd: markup, model: markup };
  box.hook({ ...place, hook_event_name: "UserPromptSubmit", prompt: markup });
  for (let number = 0; number < 25; number++) {
    box.spool(call(`${number}`, markup, { ...place, tool_name: `mcp__${markup}__x`, error: markup }));
  }
  box.run(["mark", markup]);
  box.hook({ ...place, hook_event_name: markup });
  const showsItAsText = async (scope) => {
    await scope.getByText("<img src=x").first().waitFor();
    assert.equal(await page.locator("main img, dialog img, body script").count(), 0);
  };
  await feed.first().click();
  await showsItAsText(page.getByRole("dialog"));
  await page.keyboard.press("Escape");
  await showsItAsText(page.locator(".shares"));
  await showsItAsText(page.locator(".plot"));
  await openTab(page, "Findings");
  await page.getByRole("link", { name: /worth less than a dollar/ }).click();
  await showsItAsText(page.locator("article"));
  await openTab(page, "Sessions");
  await showsItAsText(page.locator("tbody"));
  await page.locator("tbody a").click();
  await showsItAsText(page.locator(".turn"));
  await follow(page, "Replay");
  await showsItAsText(page.locator(".replay"));
});

/** Each of the demo's views, with words that it must show. */
const DEMO_VIEWS = [
  ["view=sessions", "kubectl rollout restart"],
  ["view=session&turn=8", "↳ code-reviewer"],
  ["view=session&tab=steps", "Calls and model requests"],
  ["view=session&tab=replay", "It ended."],
  ["view=session&tab=context", "Subagents"],
  ["view=session&tab=changes", "cart.rs"],
  ["view=overview", "Shell commands"],
  ["view=spend", "By model"],
  ["view=findings", "The change reduced failures"],
  ["view=findings&dialog=mark", "What changed"],
  ["view=permissions", "Rule that would allow it"],
  ["view=unused", "nothing to judge"],
  ["view=pipeline", "No check yet"],
];

for (const [screen, options] of Object.entries({ desktop: {}, phone: PHONE })) {
  test(`on a ${screen}, every view of the demo fits, and axe-core finds no fault in either theme`, async (t) => {
    const box = await sandbox();
    const demo = JSON.parse(box.run(["demo", "--no-open", "--json"]));
    const page = await open(t, demo.url, options);
    t.after(() => {
      box.run(["stop", "--home", demo.home]);
      box.close();
    });
    const check = async (name) => {
      await settled(page);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize().width, name);
      await page.evaluate(axe.source);
      for (const colorScheme of ["light", "dark"]) {
        await page.emulateMedia({ colorScheme });
        const { violations } = await page.evaluate(() =>
          window.axe.run({ rules: { "target-size": { enabled: true } } }),
        );
        assert.deepEqual(
          violations.map((it) => `${it.id}: ${it.nodes[0].html}`),
          [],
          `${name}, ${colorScheme}`,
        );
      }
    };
    await page.getByText("Sample data").waitFor();
    for (const [query, words] of DEMO_VIEWS) {
      await page.goto(new URL(`/?${query}`, demo.url).href);
      await page.getByText(words).first().waitFor();
      await check(query);
    }
    await openTab(page, "Findings");
    const citations = page.getByRole("link", { name: /that it cites/ });
    await citations.first().click();
    await page.locator(".rows a").first().waitFor();
    await check("cited steps");
    await page.locator(".rows a").first().click();
    await page.getByText("All fields").click();
    await check("a record");
  });
}

test("a period that reaches past what is kept says so", async (t) => {
  const fill = (box) => {
    box.spool(call("old", "make"), Date.now() - 35 * 86_400_000);
    box.hook(call("new", "make", { session_id: "session-2" }));
  };
  const { page } = await start(t, "view=spend&since=60d", { fill, config: "[store]\nmax_age = '30d'" });
  await page.getByText("past what is kept").waitFor();
  await page.goto(new URL("/?view=spend&since=7d", page.url()).href);
  await settled(page);
  assert.equal(await page.getByText("past what is kept").count(), 0);
});

test("a server on another port of this machine is sent no credential", async (t) => {
  const { page } = await start(t, "");
  const other = createServer((request, response) => response.end(JSON.stringify(request.headers)));
  await once(other.listen(0, "127.0.0.1"), "listening");
  t.after(() => other.close());
  const tab = await page.context().newPage();
  const headers = await (await tab.goto(`http://127.0.0.1:${other.address().port}/`)).json();
  assert.deepEqual([headers.cookie, headers.authorization], [undefined, undefined]);
  assert.equal(await tab.evaluate(() => localStorage.length), 0);
});
