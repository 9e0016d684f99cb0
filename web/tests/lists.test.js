// No list is cut in silence, and no label says more than is known.

import assert from "node:assert/strict";
import { test } from "node:test";
import { card, exactly, follow, openTab, start } from "./browser.js";
import { call } from "./support.js";

const HOUR_MS = 3600000;

test("a breakdown shows a quick program that fails, and leads to all its rows", async (t) => {
  const fill = (box) => {
    for (let number = 10; number < 30; number++)
      box.spool(call(`${number}`, `slow${number}`, { duration_ms: number * 1000 }));
    for (let number = 0; number < 12; number++)
      box.spool(call(`q${number}`, "quick", { duration_ms: 1, error: "Exit code 2" }));
  };
  const { page } = await start(t, "view=overview", { fill });
  const programs = card(page, "Shell commands");
  await programs.getByRole("link", { name: /^quick.*12 failed/ }).waitFor();
  await follow(programs, "Show 13 more");
  await exactly(programs.getByRole("listitem"), 21);
  await follow(page, "Failures");
  assert.match(await programs.getByRole("listitem").first().textContent(), /^quick/);
});

test("every session, event and mark can be reached", async (t) => {
  const fill = (box) => {
    for (let number = 0; number < 230; number++) {
      const more = {
        session_id: `session-${number}`,
        duration_ms: number === 7 ? 9000 : 5,
        error: number === 3 ? "Exit code 2" : undefined,
      };
      box.spool(call("a", `step ${number}`, more), Date.now() - HOUR_MS + number * 1000);
    }
  };
  const { box, page, feed } = await start(t, "", { fill });
  const sessions = page.locator("tbody tr");
  await page.getByText("1–50 of 230").waitFor();
  await follow(page, "Last");
  await exactly(sessions, 30);
  assert.match(await sessions.last().textContent(), /^Session session-0/);
  await follow(page, "Failures");
  await sessions.first().getByText("Session session-3", { exact: true }).waitFor();

  await page.goto(new URL("/?view=overview&tool_type=bash", page.url()).href);
  const seen = [];
  for (const [first, rows] of [
    [229, 100],
    [129, 100],
    [29, 30],
  ]) {
    await feed.first().getByText(`step ${first}`, { exact: true }).waitFor();
    await exactly(feed, rows);
    seen.push(...(await feed.locator(".words").allTextContents()));
    if (rows === 100) await follow(page, "Next");
  }
  assert.equal(new Set(seen).size, 230);
  for (const [order, first] of [
    ["Oldest", "step 0"],
    ["Slowest", "step 7"],
  ]) {
    await follow(page, order);
    await feed.first().getByText(first, { exact: true }).waitFor();
  }

  for (let number = 0; number < 30; number++) box.run(["mark", `change-${number}`]);
  await openTab(page, "Findings");
  await card(page, "Marks").getByText("1–25 of 30").waitFor();
  await follow(card(page, "Marks"), "Next");
  await follow(page, "change-0");
  await page.getByText("Around the mark change-0,").waitFor();
});

test("a turn of 2,000 calls keeps its start, its slowest call and its failure", async (t) => {
  const began = Date.now() - HOUR_MS;
  const fill = (box) => {
    box.spool(
      { hook_event_name: "UserPromptSubmit", session_id: "session-1", prompt_id: "turn-1", prompt: "Do it all" },
      began,
    );
    for (let number = 1; number <= 2000; number++) {
      const more = { duration_ms: number === 20 ? 9000 : 100, error: number === 30 ? "Exit code 2" : undefined };
      const { hook_event_name, ...started } = call(`${number}`, `step ${number}`, more);
      box.spool({ ...started, hook_event_name: "PreToolUse" }, began + number * 1000 - 100);
      box.spool({ ...started, hook_event_name }, began + number * 1000);
    }
    box.flush();
  };
  const { page } = await start(t, "view=session", { fill });
  const turn = page.locator(".turn");
  await turn.getByText("33m 20s · 2,000 calls").waitFor();
  assert.match(await turn.locator("time").textContent(), new RegExp(new Date(began).toISOString().slice(11, 19)));
  assert.match(await card(page, "Slowest steps").getByRole("listitem").first().textContent(), /step 209.0s/);
  await card(page, "Failed steps").getByText("step 30").waitFor();
  await turn.getByText("step 1", { exact: true }).waitFor();
  await follow(turn, "Last");
  await turn.getByText("1,901–2,000 of 2,000").waitFor();
  await follow(turn, "Failed");
  await exactly(turn.getByRole("listitem"), 1);
});

test("a rate says which calls it covers, and an unknown outcome is spelt out", async (t) => {
  const fill = (box) => {
    box.spool(call("good", "make"));
    box.spool(call("bad", "make", { error: "Exit code 2" }));
    // Codex's hook does not say how a command ended.
    for (let number = 0; number < 8; number++) {
      const payload = call(`${number}`, "make", { session_id: "other", turn_id: "turn", tool_response: "done" });
      box.run(["hook", "--agent", "codex"], JSON.stringify(payload));
    }
    for (let number = 0; number < 300; number++) {
      box.spool(call(`g${number}`, "git log", { error: number === 0 ? "Exit code 2" : undefined }));
    }
    box.flush();
  };
  const { page, feed } = await start(t, "view=overview", { fill });
  await page.getByRole("link", { name: /^git.*300 calls · 1 failed \(<1%\)$/ }).waitFor();
  await follow(page, /^make.*10 calls · 1 failed · 8 unknown$/);
  await page.getByText("50% of the 2 that passed or failed · 8 unknown").waitFor();
  await exactly(feed.getByText("unknown"), 8);
  await openTab(page, "Sessions");
  await page.locator("tr", { hasText: "8 unknown" }).getByRole("link").click();
  await exactly(page.locator(".track .fill.other"), 8);
});

test("Findings opens on the command's period, and a finding leads to all that it cites", async (t) => {
  const fill = (box) => {
    for (let number = 0; number < 330; number++) {
      const failure = { error: "Exit code 2", session_id: `session-${number % 30}` };
      const payload =
        number < 130 ? call(`${number}`, `psql -f ${number}.sql`, failure) : call(`${number}`, `make ${number}`);
      box.spool(payload, Date.now() - 48 * HOUR_MS + number * 1000);
    }
  };
  const { box, page } = await start(t, "view=findings", { fill });
  const listed = JSON.parse(box.run(["findings", "--all", "--json"]));
  await follow(page, "Show 1 finding worth less than a dollar or ten minutes");
  await exactly(page.getByRole("article"), listed.length);
  await follow(page, "See the 130 steps that it cites");
  await page.getByText("psql -f 129.sql").waitFor();
  await follow(page, "Next");
  await exactly(page.locator(".rows li"), 30);
  await page.getByText("psql -f 0.sql").waitFor();
  await follow(page, "← All findings");
  await follow(page, "1h");
  await page.getByText("Nothing stands out from chance in the last hour.").waitFor();
  await follow(page, "Look at the last 7 days");
  await exactly(page.getByRole("article"), listed.length);
});
