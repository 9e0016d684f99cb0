// Getting about, with a mouse, a keyboard or a finger, also while events arrive.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { PHONE, browser, exactly, follow, isLive, openTab, start, whileSending } from "./browser.js";
import { Transcript } from "./history.js";
import { call } from "./support.js";

const busyCall = (id) => call(id, `${["git", "make", "cargo"][id.length % 3]} ${id}`);
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);

/** Waits until an element's text has changed so many times. */
async function changes(locator, times) {
  for (let time = 0; time < times; time++) {
    const before = await locator.textContent();
    await locator
      .page()
      .waitForFunction(([element, text]) => element.textContent !== text, [await locator.elementHandle(), before]);
  }
}

function withRequests(box) {
  new Transcript("old", Date.now() - 60000)
    .prompt("Mend the cart")
    .call("Bash", { command: "make" }, "", 50)
    .say("Done", 100)
    .writeTo(box);
  box.run(["import"]);
}

test("while events arrive, the focus and selected text stay, and Tab passes each chart once", async (t) => {
  const { box, page, feed } = await start(t, "view=overview", { fill: withRequests });
  await whileSending(box, busyCall, async () => {
    await page.getByRole("slider", { name: "Tool calls" }).focus();
    const stops = [];
    for (let press = 0; press < 3; press++) {
      await changes(page.locator(".tiles"), 1);
      await page.keyboard.press("Tab");
      stops.push(await focused(page));
    }
    assert.deepEqual(stops, ["Set a mark", "Tokens", "Time"]);

    await exactly(feed, 100);
    const selected = await page.evaluate(() => {
      getSelection().selectAllChildren(document.querySelector("#feed li:nth-child(20) .words"));
      return String(getSelection());
    });
    await page.getByRole("button", { name: "Resume (100+ new)" }).waitFor();
    assert.equal(await page.evaluate(() => String(getSelection())), selected);
  });
});

test("while events arrive, no click is lost", async (t) => {
  const { box, page, feed } = await start(t, "view=overview");
  await whileSending(box, busyCall, async () => {
    await exactly(feed, 100);
    const { x, y } = await page.locator("#feed").boundingBox();
    for (let click = 0; click < 15; click++) {
      await page.mouse.click(x + 100, y + 40, { delay: 250 });
      await page.getByRole("dialog").waitFor();
      await page.goBack();
      await page.getByRole("dialog").waitFor({ state: "hidden" });
    }
  });
});

test("while events arrive, a table keeps its sideways scroll", async (t) => {
  const asking = (id) => ({ ...call(id, "make deploy"), hook_event_name: "PermissionRequest" });
  const { box, page } = await start(t, "view=permissions", PHONE);
  await whileSending(box, asking, async () => {
    const table = page.locator(".sideways");
    await table.evaluate((element) => element.scrollTo(60, 0));
    await changes(table, 2);
    assert.equal(await table.evaluate((element) => element.scrollLeft), 60);
  });
});

test("a chart has axes, and a tooltip for the pointer and for the keys", async (t) => {
  const fill = (box) =>
    [call("a", "make"), call("b", "make"), call("c", "make", { error: "Exit code 2" })].forEach((it) =>
      box.spool(it, 1790000000000),
    );
  const { page } = await start(t, "view=overview&since=2026-09-21T14:00:00Z&until=2026-09-21T15:00:00Z", {
    fill,
    config: '[store]\nmax_age = "100y"',
  });
  const chart = page.getByRole("slider");
  await chart.focus();
  assert.deepEqual(await page.locator(".y-axis span").allTextContents(), ["4", "2", "0"]);
  assert.match(await page.locator(".x-axis").textContent(), /14:00.*14:30.*14:59/);
  assert.match(await page.locator(".tooltip").textContent(), /14:13 to .*14:14Passed: 2Failed: 1/);
  await page.keyboard.press("ArrowLeft");
  assert.match(await chart.getAttribute("aria-valuetext"), /14:12 to .*14:13$/);
  await chart.hover({ position: { x: 1, y: 50 } });
  await page
    .locator(".tooltip")
    .getByText(/14:00 to/)
    .waitFor();
});

test("filters go along between views, and Back restores the scroll and closes the dialog", async (t) => {
  const fill = (box) => {
    for (let number = 0; number < 50; number++) box.spool(call("a", "git log", { session_id: `session-${number}` }));
  };
  const { page } = await start(t, "view=overview&since=7d&bash_cli=git", { fill });
  for (const tab of ["Spend", "Findings", "Pipeline", "Permissions", "Sessions"]) await openTab(page, tab);
  await page.getByRole("link", { name: "Remove the filter bash_cli = git" }).waitFor();
  await page.getByText("50 sessions in the last 7 days").waitFor();

  const last = page.locator("tbody a").last();
  await last.scrollIntoViewIfNeeded();
  const scrolled = await page.evaluate(() => scrollY);
  assert.ok(scrolled > 1000);
  await last.click();
  await page.locator(".turn li a").click();
  await page.getByRole("dialog").waitFor();
  await page.goBack();
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  await page.goBack();
  await page.waitForFunction((top) => scrollY === top, scrolled);
});

test("the keyboard moves within a list, and reaches a record and its session", async (t) => {
  const fill = (box) => ["first", "second", "third"].forEach((name) => box.spool(call(name, name)));
  const { page, feed } = await start(t, "view=overview", { fill });
  await exactly(feed, 3);
  await page.getByRole("searchbox").focus();
  for (const key of ["Tab", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("dialog").getByRole("heading", { name: "second" }).waitFor();
  await page.keyboard.press("Escape");
  await page.waitForURL((address) => !address.searchParams.has("event"));
  await page.keyboard.press("Enter");
  // The news that the first dialog has closed can come this late.
  await page.getByRole("dialog").dispatchEvent("close");
  await page.getByRole("dialog").getByRole("link", { name: "session-1" }).press("Enter");
  await exactly(page.locator(".turn li"), 3);
  await exactly(page.locator(".turn li a[tabindex='0']"), 1);
});

test("on a phone a short failed call can be tapped, and its error comes first", async (t) => {
  const fill = (box) => {
    box.spool(call("long", "make", { duration_ms: 600000 }));
    box.spool(call("short", "cat notes", { duration_ms: 2, error: "cat: notes: No such file" }));
  };
  const { page } = await start(t, "view=session", { fill, ...PHONE });
  const row = page.locator(".turn").getByRole("link", { name: /cat notes.*failed 2ms/ });
  const { width, height } = await row.boundingBox();
  assert.ok(width >= 44 && height >= 44);
  await row.tap();
  assert.match(await page.getByRole("dialog").locator("pre").first().textContent(), /No such file/);
});

test("a link on another site opens the page, or says how to sign in", async (t) => {
  const { page } = await start(t, "view=spend");
  const site = createServer((_, response) =>
    response.setHeader("content-type", "text/html").end(`<a href="${page.url()}">Look</a>`),
  );
  await once(site.listen(0, "127.0.0.1"), "listening");
  const stranger = await browser.newContext();
  t.after(() => stranger.close().then(() => site.close()));
  const visit = async (context) => {
    const visitor = await context.newPage();
    // To a browser, `localhost` is another site than 127.0.0.1.
    await visitor.goto(`http://localhost:${site.address().port}/`);
    await follow(visitor, "Look");
    return visitor;
  };
  await isLive(await visit(page.context()));
  await (await visit(stranger)).getByRole("heading", { name: "not signed in" }).waitFor();
});

test("an address with filters and no view opens the overview", async (t) => {
  const fill = (box) => {
    box.spool(call("a", "git log"));
    box.spool(call("b", "make", { session_id: "session-2" }));
  };
  const { feed } = await start(t, "since=24h&bash_cli=git", { fill });
  await exactly(feed, 1);
});

test("a row stays under the pointer that aims at it", async (t) => {
  const inSession = (number, id) => call(id, "make", { session_id: `job-${number}` });
  const fill = (box) => [0, 1, 2].forEach((number) => box.spool(inSession(number, "a"), Date.now() - 9000 + number));
  const { box, page } = await start(t, "", { fill });
  const { x, y } = await page.getByRole("link", { name: "Session job-2" }).boundingBox();
  await page.mouse.move(x + 4, y + 5);
  let hasNews = false;
  const aiming = (async () => {
    for (let step = 0; !hasNews; step++) await page.mouse.move(x + 5 + (step % 2), y + 5);
  })();
  box.hook(inSession(0, "b"));
  await page.waitForResponse(async (it) => it.url().includes("api/sessions") && (await it.json()).rows[0].calls === 2);
  hasNews = true;
  await aiming;
  await page.mouse.click(x + 5, y + 5);
  await page.getByRole("heading", { name: "Session job-2" }).waitFor();
});

test("a new prompt leaves open the turn that is being read", async (t) => {
  const { box, page } = await start(t, "view=session", { fill: (box) => box.spool(call("a", "make first")) });
  await page.locator(".turn li a").press("ArrowDown");
  box.hook(call("b", "make second", { prompt_id: "turn-2" }));
  await exactly(page.locator(".turn"), 2);
  assert.match(await focused(page), /make first/);
});

test("another order starts at the top of the feed", async (t) => {
  const fill = (box) => {
    for (let number = 0; number < 90; number++) box.spool(call(`${number}`, "make"));
  };
  const { page, feed } = await start(t, "view=overview", { fill });
  await exactly(feed, 90);
  await feed.last().scrollIntoViewIfNeeded();
  await follow(page, "Slowest");
  assert.equal(await page.locator("#feed").evaluate((list) => list.scrollTop), 0);
});

test("on a phone, a first tap on a column shows its figures and a second opens it", async (t) => {
  const fill = (box) => box.spool(call("a", "make"), Date.parse("2026-09-21T14:00:30Z"));
  const query = "view=overview&since=2026-09-21T14:00:00Z&until=2026-09-21T15:00:00Z";
  const { page } = await start(t, query, { fill, config: '[store]\nmax_age = "100y"', ...PHONE });
  const tap = () => page.getByRole("slider").tap({ position: { x: 2, y: 60 } });
  await tap();
  await page.locator(".tooltip").getByText("Passed: 1").waitFor();
  await tap();
  await page.waitForURL((address) => address.searchParams.get("until") === "2026-09-21T14:01:00.000Z");
});
