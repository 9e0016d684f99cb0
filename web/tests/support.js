import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

export const ROOT = join(import.meta.dirname, "../..");
export const BINARY = process.env.HOOKTEL ?? join(ROOT, "target/debug/hooktel");

export function launchBrowser() {
  const onPath = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath });
}

export async function freePort() {
  const probe = createServer();
  await new Promise((done) => probe.listen(0, "127.0.0.1", done));
  const { port } = probe.address();
  await new Promise((done) => probe.close(done));
  return port;
}

/** A throw-away home. Its port is fixed, so that a page finds a restarted daemon. */
export async function sandbox(config = "") {
  const home = mkdtempSync(join(tmpdir(), "hooktel-test-"));
  writeFileSync(join(home, "config.toml"), `listen = "127.0.0.1:${await freePort()}"\n${config}`);
  mkdirSync(join(home, "state/spool"), { recursive: true });
  const env = {
    HOME: home,
    TMPDIR: home,
    HOOKTEL_HOME: home,
    CLAUDE_CONFIG_DIR: join(home, "claude"),
    CODEX_HOME: join(home, "codex"),
  };
  const run = (args, input = "") =>
    execFileSync(BINARY, args, { env, input, cwd: home, encoding: "utf8", stdio: "pipe" });
  let serial = 0;
  return {
    home,
    env,
    run,
    hook: (payload) => run(["hook"], JSON.stringify(payload)),
    /** Leaves a payload as a hook would have at that time, without starting the daemon. */
    spool(payload, time = Date.now()) {
      const name = join(
        home,
        "state/spool",
        (BigInt(time) * 1000000n).toString(16).padStart(16, "0") + (serial++).toString(16).padStart(16, "0"),
      );
      writeFileSync(`${name}.draft`, `{"format":1,"agent":""}\n${JSON.stringify(payload)}`);
      renameSync(`${name}.draft`, name);
    },
    /** Stores all that is in the spool. */
    flush: () => run(["flush"]),
    address: () => run(["open", "--no-open"]).trim(),
    pid: () => JSON.parse(run(["status", "--json"])).daemon.pid,
    close() {
      run(["stop"]);
      rmSync(home, { recursive: true, force: true });
    },
  };
}

export const call = (id, command, more = {}) => ({
  hook_event_name: more.error ? "PostToolUseFailure" : "PostToolUse",
  session_id: "session-1",
  prompt_id: "turn-1",
  tool_name: "Bash",
  tool_use_id: id,
  tool_input: { command },
  duration_ms: 1200,
  ...more,
});
