// Watches the page while a real agent asks for permission. tests/agents/test_page.py runs the agent.
// Usage: node watch-wait.js ADDRESS COMMAND. Each line that it prints tells the test to go on.

import { launchBrowser } from "./support.js";

const AGENT_PATIENCE_MS = 120000;
const [address, command] = process.argv.slice(2);

const browser = await launchBrowser();
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(AGENT_PATIENCE_MS);
  await page.goto(address);
  await page.getByRole("status").getByText("Live").waitFor();
  console.log("open");

  const waiting = page.locator(".waiting li", { hasText: command });
  await waiting
    .getByRole("timer")
    .getByText(/^([3-9]|\d\d)s$/)
    .waitFor();
  await page.waitForFunction(() => document.title.startsWith("(1) waiting"));
  await waiting.getByRole("link").click();
  const step = page.locator(".turn li", { has: page.locator(".mono", { hasText: command }) });
  await step.getByText("waiting").waitFor();
  console.log("waiting");

  await step.getByText(/^waited \d/).waitFor();
  await page.waitForFunction(() => !document.title.includes("waiting"));
  console.log("granted");
} finally {
  await browser.close();
}
