// The feed shows what the store holds for the page's filters.

import assert from "node:assert/strict";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { exactly, follow, isLive, start } from "./browser.js";
import { Transcript } from "./history.js";
import { call } from "./support.js";

const HOUR_MS = 3600000;

test("a bar or a column filters the feed, and the address holds the filters", async (t) => {
  const { box, page, feed } = await start(t, "view=overview");
  [call("a", "git push", { error: "Exit code 1" }), call("b", "git pull"), call("c", "make")].forEach(box.hook);
  await follow(page, /^git.*2 calls · 1 failed \(50%\)/);
  await exactly(feed, 2);
  box.hook(call("d", "make all"));
  box.hook(call("e", "git log"));
  await exactly(feed, 3);
  await page.getByRole("searchbox").fill("PULL");
  await exactly(feed, 1);
  await page.reload();
  await exactly(feed, 1);
  await page.getByRole("searchbox").fill("");
  await exactly(feed, 3);
  await follow(page, "Remove the filter bash_cli = git");
  await exactly(feed, 5);
  await page.getByRole("slider").press("Enter");
  assert.match(page.url(), /since=.*until=/);
  await feed.getByText("git log").waitFor();
  await page.goBack();
  await page.goBack();
  await exactly(feed, 3);
});

test("Pause holds the feed and counts what is new", async (t) => {
  const { box, page, feed } = await start(t, "view=overview", { fill: (box) => box.hook(call("a", "make")) });
  await exactly(feed, 1);
  await page.getByRole("button", { name: "Pause" }).click();
  box.hook(call("b", "make"));
  await page.getByRole("button", { name: "Resume (1 new)" }).waitFor();
  await exactly(feed, 1);
  await page.keyboard.press("Enter");
  await exactly(feed, 2);
});

test("an import fills the open feed, and another store empties it", async (t) => {
  const { box, page, feed } = await start(t, "view=overview");
  new Transcript("old", Date.now() - HOUR_MS).prompt("Mend the cart").say("Done", 100).writeTo(box);
  box.run(["import"]);
  await feed.getByText("Mend the cart").first().waitFor();
  box.run(["stop"]);
  const stored = readdirSync(join(box.home, "state")).filter((name) => name.includes(".db"));
  assert.ok(stored.length > 0);
  for (const name of stored) rmSync(join(box.home, "state", name));
  for (let number = 0; number < 10; number++) box.hook(call(`${number}`, "make"));
  await isLive(page);
  await exactly(feed.getByText("Mend the cart"), 0);
  await exactly(feed, 10);
});

test("the feed keeps to `until`, and an unknown parameter filters nothing", async (t) => {
  const fill = (box) => box.spool(call("old", "earlier"), Date.now() - 2 * HOUR_MS);
  const { box, page, feed } = await start(t, "view=overview&since=6h&until=1h&utm_source=x", { fill });
  await page.getByText("Ignored, because no field has this name: utm_source").waitFor();
  await exactly(page.getByRole("link", { name: /Remove the filter/ }), 1);
  const askedAgain = page.waitForResponse(/api\/feed/);
  box.hook(call("new", "later"));
  await askedAgain;
  await exactly(feed, 1);
  await follow(page, "6h");
  box.hook(call("newer", "latest"));
  await exactly(feed, 3);
});

test("each `where` is a filter of its own", async (t) => {
  const fill = (box) => ["git push", "git log", "make"].forEach((command) => box.spool(call(command, command)));
  const { page, feed } = await start(t, "view=overview&where=summary~GIT&where=summary!~log", { fill });
  await exactly(feed, 1);
  await follow(page, "Remove the filter summary!~log");
  await exactly(feed, 2);
});

test("a filter that cannot be read is an error, and not a live page", async (t) => {
  const { page } = await start(t, "view=overview");
  await page.goto(`${page.url()}&outcome=failed`);
  await page.getByRole("alert").getByText("outcome is one of ok, error").waitFor();
  await page.getByRole("status").getByText("Not updating").waitFor();
  await follow(page, "Remove the filter outcome = failed");
  await isLive(page);
});

test("a row of another day has its date, and its record has the same local time", async (t) => {
  const time = new Date(Date.now() - 72 * HOUR_MS).setUTCHours(20, 15, 30);
  const fill = (box) => box.spool(call("a", "make"), time);
  const { page, feed } = await start(t, "view=overview&since=7d&bash_cli=make", { fill, timezoneId: "Asia/Tokyo" });
  const date = new Date(time).toLocaleDateString("en-US", { month: "short", day: "numeric", timeZone: "Asia/Tokyo" });
  assert.match(await feed.locator("time").textContent(), new RegExp(`^${date}.* 05:15:30$`));
  await feed.click();
  await page.getByText("All fields").click();
  await exactly(page.getByRole("dialog").getByText("05:15:30 GMT+9"), 2);
  assert.doesNotMatch(await page.getByRole("dialog").textContent(), /20:15:30/);
});

test("a search finds words apart, passes over hashes, and says how far it looked", async (t) => {
  const fill = (box) => {
    box.spool(call("old", "psql -c 'DROP TABLE carts'"), Date.now() - 48 * HOUR_MS);
    box.spool(call("disk", "dd if=a of=b"));
    for (let number = 0; number < 50; number++) box.spool(call(`dd${number}`, `make ${number}`));
  };
  const { page, feed } = await start(t, "view=overview", { fill });
  await page.getByRole("searchbox").fill("dd");
  await exactly(feed, 1);
  await page.getByText("Events with all these words in the last 24 hours.").waitFor();
  await page.getByRole("searchbox").fill("psql drop");
  await page.getByText("No event has these words in the last 24 hours.").waitFor();
  await follow(page.locator(".feed"), "Look at all time");
  await feed.getByText("DROP TABLE").waitFor();
});
