// The page says how export stands now, in every view.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { card, follow, openTab, start } from "./browser.js";
import { call } from "./support.js";

/** It has a process of its own, because a test's commands block this one. */
const BACKEND = `
  let status = 200;
  process.on("message", (next) => process.send((status = next)));
  const server = require("node:http").createServer((request, response) => {
    request.resume();
    if (status !== "hang") response.writeHead(status).end(status === 200 ? "" : "no such tenant");
  });
  server.listen(0, "127.0.0.1", () => process.send(server.address().port));
`;

/** Opens Pipeline on a wired home whose check has passed. */
async function healthy(t) {
  const backend = spawn(process.execPath, ["-e", BACKEND], { stdio: ["ignore", "ignore", "inherit", "ipc"] });
  t.after(() => backend.kill());
  const [port] = await once(backend, "message");
  const config = `[export.team]\nendpoint = "http://127.0.0.1:${port}"\nsignals = ["logs"]\nverify = false\ntimeout = "2m"`;
  const fill = (box) => box.run(["init", "--agent", "claude-code", "--native", "off"]);
  const { box, page } = await start(t, "view=pipeline", { config, fill });
  const isState = (name) => page.locator(".headline").getByRole("heading", { name }).waitFor();
  const check = async () => {
    const checked = page.waitForResponse(/api\/check/);
    await page.getByRole("button", { name: "Run the check" }).click();
    assert.equal((await checked).status(), 200);
  };
  const answerWith = (status) => {
    backend.send(status);
    return once(backend, "message");
  };
  await isState("Unchecked");
  await check();
  await isState("Healthy");
  return { box, page, isState, check, answerWith };
}

for (const [status, cause, fix] of [
  [401, "HTTP 401", "check the token"],
  ["hang", "has not answered yet", "check that the backend runs"],
]) {
  test(`a backend that answers ${status} outweighs a check that passed`, async (t) => {
    const { box, page, isState, answerWith } = await healthy(t);
    await answerWith(status);
    box.hook(call("a", "make"));
    await isState("Failing");
    await page.locator(".headline").getByText(fix).waitFor();
    assert.doesNotMatch(await page.locator("main").textContent(), /healthy|every check passed/i);
    for (const tab of ["Sessions", "Overview", "Spend", "Findings", "Permissions", "Unused"]) {
      await openTab(page, tab);
      await page.getByRole("alert").getByText(cause).waitFor();
    }
    await follow(page, "See the fix");
    await isState("Failing");
  });
}

test("a failed check stops counting after a recovery", async (t) => {
  const { box, page, isState, check, answerWith } = await healthy(t);
  await answerWith(401);
  await check();
  await card(page, "The last check").getByText("delivery_failed_hidden").waitFor();
  await answerWith(200);
  box.flush();
  await isState("Unchecked");
  await page.getByText("export has recovered").waitFor();
  await check();
  await isState("Healthy");
});

test("a refusal stays in sight after the backend takes data again", async (t) => {
  const { box, page, isState, check, answerWith } = await healthy(t);
  await answerWith(400);
  box.hook(call("a", "make"));
  await isState("Failing");
  await answerWith(200);
  await check();
  await isState("Degraded");
  await card(page, "Refusals").getByText("HTTP 400: no such tenant").first().waitFor();
  await openTab(page, "Sessions");
  await page.getByRole("alert").getByText("Some data was refused").waitFor();
});

test("the check fails where nothing is wired, and does not blame hooks that `init` did not write", async (t) => {
  const { box, page } = await start(t, "view=pipeline");
  await page.getByRole("button", { name: "Run the check" }).click();
  await page.locator(".headline").getByText("no agent has a hooktel hook").waitFor();
  await page.getByRole("link", { name: /Pipeline.*failing/ }).waitFor();
  box.hook(call("a", "make"));
  await page.getByRole("button", { name: "Run the check" }).click();
  await page.locator(".headline").getByText("1 left unproven").waitFor();
});
