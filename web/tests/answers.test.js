// The views that answer questions: sessions, one session, spend, marks, permissions and unused items.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { card, exactly, follow, openTab, start } from "./browser.js";
import { Transcript } from "./history.js";
import { call } from "./support.js";

const DAY_MS = 86400000;
/** With these, a million tokens of a prompt cost one dollar, or ten. */
const PRICES = `[prices.small]\ninput = 1\noutput = 1\n[prices.large]\ninput = 10\noutput = 10`;

const prompt = (text, more) => ({
  hook_event_name: "UserPromptSubmit",
  session_id: "session-1",
  prompt_id: "turn-1",
  prompt: text,
  ...more,
});
const step = (hook_event_name, id, command) => ({ ...call(id, command), hook_event_name });

test("a waiting session comes first, with its command, a running clock and a count in the title", async (t) => {
  const { box, page } = await start(t, "");
  box.hook(prompt("Ship the cart"));
  box.hook(step("PreToolUse", "build", "make all"));
  box.hook(step("PreToolUse", "deploy", "make deploy"));
  box.hook(step("PermissionRequest", "deploy", "make deploy"));
  box.hook(prompt("Write the notes", { session_id: "session-2" }));
  const waiting = card(page, "Waiting for you");
  await waiting.getByText("make deploy").waitFor();
  await page.waitForFunction(() => document.title.startsWith("(1) waiting"));
  const clock = await waiting.getByRole("timer").textContent();
  await waiting.getByRole("timer").filter({ hasNotText: clock }).waitFor();
  await exactly(page.locator("tbody tr"), 2);
  assert.deepEqual(await page.locator("tbody a").allTextContents(), ["Ship the cart", "Write the notes"]);

  await page.getByRole("searchbox").fill("notes write");
  await exactly(page.locator("tbody tr"), 1);
  await follow(page, "1 waiting session outside this search or filter");
  await follow(waiting, "Ship the cart");
  const turn = page.locator(".turn");
  await turn.getByRole("link", { name: /make all running \d+s/ }).waitFor();
  await turn.getByRole("link", { name: /make deploy waiting \d+s/ }).waitFor();
  box.hook(call("deploy", "make deploy"));
  await turn.getByRole("link", { name: /make deploy.* 1.2s$/ }).waitFor();
  await page.waitForFunction(() => !document.title.includes("waiting"));
});

test("a wait names its tool, and a session that awaits a prompt differs from a closed one", async (t) => {
  const { box, page } = await start(t, "");
  const edit = { tool_name: "Edit", tool_input: { file_path: "/gone/shop/cart.py" } };
  box.hook(prompt("Mend the cart"));
  box.hook({ ...step("PreToolUse", "edit"), ...edit });
  box.hook({ ...step("PermissionRequest", "edit"), ...edit });
  await card(page, "Waiting for you").getByText("Asks to use Edit").waitFor();

  box.hook({ ...step("PostToolUse", "edit"), ...edit });
  box.hook(prompt("", { hook_event_name: "Stop" }));
  await page.locator("tbody .badge").getByText("awaits a prompt").waitFor();
  await exactly(card(page, "Waiting for you"), 0);
  box.hook(prompt("", { hook_event_name: "SessionEnd" }));
  await exactly(page.locator("tbody .badge"), 0);
});

test("a session shows its dearest step, its context, its replay and what it changed", async (t) => {
  const fill = (box) => {
    const edit = { file_path: "/gone/shop/cart.py", old_string: "a\n", new_string: "b\nc\n" };
    new Transcript("cart", Date.now() - DAY_MS)
      .prompt("Mend the cart")
      .call("Bash", { command: "cat huge.log" }, "x".repeat(200000), 10000)
      .call("Edit", edit, "Done", 90000)
      .compact()
      .call("Bash", { command: "git commit -m Cart" }, "[main 1a2b3c4] Cart", 20000)
      .say("The cart is mended.", 21000)
      .writeTo(box);
    box.run(["import"]);
  };
  const { page } = await start(t, "view=session&session=cart", { fill });
  const dearest = await card(page, "Most expensive steps").getByRole("listitem").first().textContent();
  assert.match(dearest, /90K tokens · after cat huge.log\$0.27$/);
  const context = page.getByRole("slider", { name: "Context at each request" });
  await context.press("ArrowLeft");
  assert.match(await context.getAttribute("aria-valuetext"), /^Request 3 .*Tokens: 20K, Compaction$/);
  await follow(page, "Context");
  await card(page, "What made the context grow")
    .getByRole("row", { name: /cat huge.log 80K/ })
    .waitFor();
  await follow(page, "Replay");
  const told = await card(page, "Replay").locator(".words").allTextContents();
  assert.deepEqual(told.slice(0, 5), [
    "Mend the cart",
    "cat huge.log",
    "/gone/shop/cart.py",
    "It was compacted.",
    "git commit -m Cart",
  ]);
  await follow(page, "Changes");
  await page.getByRole("row", { name: "cart.py 1 2 1" }).waitFor();
  await page.getByRole("row", { name: /^1a2b3c4 main/ }).waitFor();
});

test("spend is stacked by the browser's days, and a day leads to its sessions", async (t) => {
  // In Tokyo these two fall on one day, and in UTC on two.
  const evening = new Date(Date.now() - 4 * DAY_MS).setUTCHours(20, 0, 0);
  const fill = (box) => {
    new Transcript("a", evening).prompt("Cheap work").say("Done", 1e6, "small").writeTo(box);
    new Transcript("b", evening + DAY_MS / 4, "billing").prompt("Dear work").say("Done", 1e6, "large").writeTo(box);
    new Transcript("c", evening - 2 * DAY_MS).prompt("Other work").say("Done", 1e6, "unheard-of").writeTo(box);
    box.run(["import"]);
  };
  const { page } = await start(t, "view=spend", { fill, config: PRICES, timezoneId: "Asia/Tokyo" });
  const chart = page.getByRole("slider");
  assert.match(await chart.getAttribute("aria-valuetext"), /\$11.00, small: \$1.00, large: \$10.00$/);
  await page.getByText("$11.00+").waitFor();
  await page.getByRole("row", { name: "unheard-of 1 1M –" }).waitFor();
  await follow(page.getByRole("group", { name: "Stacked by" }), "Project");
  assert.match(await chart.getAttribute("aria-valuetext"), /shop: \$1.00, billing: \$10.00$/);
  await chart.press("Enter");
  await page.getByText("2 sessions").waitFor();
  assert.deepEqual(await page.locator("tbody a").allTextContents(), ["Dear work", "Cheap work"]);
});

test("a mark is set from the page, and drawn on the charts", async (t) => {
  const fill = (box) => {
    new Transcript("a", Date.now() - 60000).prompt("Work").call("Bash", { command: "make" }, "", 50).writeTo(box);
    box.run(["import"]);
  };
  const { box, page } = await start(t, "view=overview", { fill });
  await follow(card(page, "Tool calls"), "Set a mark");
  await page.getByLabel("What changed").fill("  ");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").getByText("a mark needs a label").waitFor();
  await page.getByLabel("What changed").fill("shorter notes");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "hidden" });
  await exactly(page.locator(".marker").getByText("shorter notes"), 2);
  await openTab(page, "Spend");
  await exactly(page.locator(".marker").getByText("shorter notes"), 1);
  assert.equal(JSON.parse(box.run(["events", "--where", "event_type=Mark", "--json"])).label, "shorter notes");
});

test("permissions come with their rule, and an unused skill with its file", async (t) => {
  const fill = (box) => {
    const skill = join(box.env.CLAUDE_CONFIG_DIR, "skills/haiku");
    mkdirSync(skill, { recursive: true });
    writeFileSync(join(skill, "SKILL.md"), "---\nname: haiku\ndescription: Write one.\n---\n");
    box.run(["init", "--agent", "claude-code", "--native", "off"]);
    box.hook(prompt("Test it"));
    for (const id of ["a", "b", "c"]) {
      for (const event of ["PreToolUse", "PermissionRequest", "PostToolUse"]) box.hook(step(event, id, "make test"));
    }
  };
  const { box, page } = await start(t, "view=permissions", { fill });
  const [{ allow_rules }] = JSON.parse(box.run(["permissions", "--json"])).rows;
  await page
    .getByRole("row", { name: /^make.* 3 3 0/ })
    .getByText(allow_rules[0])
    .waitFor();
  await openTab(page, "Unused");
  await page.getByRole("row", { name: /^haiku skill claude-code 1 .*SKILL.md/ }).waitFor();
});

test("a hidden tab still counts the waiting sessions in its title", async (t) => {
  const { box, page } = await start(t, "view=spend");
  await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true }));
  [prompt("Ship it"), step("PreToolUse", "a", "make"), step("PermissionRequest", "a", "make")].forEach(box.hook);
  await page.waitForFunction(() => document.title.startsWith("(1) waiting"), null, { polling: 100 });
});

test("a day over its budget leads to that day's sessions", async (t) => {
  const fill = (box) => {
    new Transcript("a", new Date(Date.now() - 2 * DAY_MS).setHours(12))
      .prompt("Dear work")
      .say("Done", 1e6, "large")
      .writeTo(box);
    new Transcript("b", new Date(Date.now() - 4 * DAY_MS).setHours(12))
      .prompt("Cheap work")
      .say("Done", 1e6, "small")
      .writeTo(box);
    box.run(["import"]);
  };
  const { page } = await start(t, "view=findings", { fill, config: `${PRICES}\n[budget]\ndaily_usd = 5` });
  await follow(page, "See that day's sessions");
  await exactly(page.locator("tbody a"), 1);
  assert.equal(await page.locator("tbody a").textContent(), "Dear work");
});
