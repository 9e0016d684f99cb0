// Made-up sessions, for what the recordings lack.

import { join } from "node:path";

const MODEL = "claude-opus-5-6";

/** Gives a function that spools the session's next hook, half a second after the last. */
function hooksOf(machine, session_id, start, cwd = "/work/api") {
  let time = start;
  return (hook_event_name, more) => {
    time += 500;
    const place = { session_id, prompt_id: "turn-1", model: MODEL, cwd };
    machine.spool({ agent: "claude-code", source_app: "api" }, time, { hook_event_name, ...place, ...more });
  };
}

/** Writes the transcript of a first turn that makes one request a second, and gives its path. */
function transcriptOf(machine, sessionId, start, requests) {
  const at = (millis) => new Date(start + millis).toISOString();
  const rows = requests.map(({ model = MODEL, ...usage }, index) => ({
    type: "assistant",
    uuid: `row-${index}`,
    sessionId,
    requestId: `${sessionId}-request-${index}`,
    timestamp: at(1250 + index * 1000),
    message: { id: `${sessionId}-message-${index}`, model, stop_reason: "tool_use", content: [], usage },
  }));
  const prompt = { type: "user", uuid: "prompt", promptId: "turn-1", timestamp: at(1000), message: { content: "Fix it" } };
  return machine.writeTranscript(`${sessionId}.jsonl`, [prompt, ...rows]);
}

/** Its model asks again and again for a command that fails. */
export function spoolFruitlessSession(machine, start) {
  const send = hooksOf(machine, "fruitless", start);
  const requests = Array(12).fill({ input_tokens: 20_000, output_tokens: 50 });
  const transcript_path = transcriptOf(machine, "fruitless", start, requests);
  send("SessionStart", { source: "startup" });
  send("UserPromptSubmit", { prompt: "Fix it", transcript_path });
  requests.forEach((_, index) => {
    const call = { tool_name: "Bash", tool_use_id: `call-${index}`, tool_input: { command: index % 3 ? "cargo fetch" : "go get" } };
    send("PreToolUse", call);
    send("PostToolUseFailure", { ...call, error: "Exit code 1\nfailed", duration_ms: 400 });
  });
  send("Stop", { transcript_path });
}

const EDIT = { tool_name: "Edit", tool_input: { file_path: "/work/api/src/cart.rs", old_string: "a", new_string: "b" }, tool_response: {} };
const RED = "test result: FAILED. 3 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.01s";
const GREEN = "test result: ok. 4 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.01s";

const passing = (command, stdout = "") => ({ tool_name: "Bash", tool_input: { command }, tool_response: { stdout, stderr: "" } });
const failing = (command, output) => ({ tool_name: "Bash", tool_input: { command }, error: `Exit code 101\n${output}` });

/** Its turns end checked, failing behind a pipe, with the result cut off, and unchecked. */
const CARELESS_TURNS = [
  [EDIT, ...Array(10).fill(failing("cargo test", RED)), EDIT, passing("cargo test", GREEN), passing("cargo clippy && cargo test", GREEN)],
  [EDIT, passing("cargo test 2>&1 | tail -3", RED)],
  [EDIT, passing("cargo test 2>&1 | head -1", "   Compiling cart v0.1.0")],
  [EDIT, passing("git commit --no-verify -m wip && git push --force"), passing("git push --force")],
];

/** It also loses its cache twice, once to another model, and pushes by force. */
export function spoolCarelessSession(machine, start) {
  const send = hooksOf(machine, "careless", start);
  const writing = (tokens, model) => ({ model, input_tokens: 5, output_tokens: 50, cache_creation_input_tokens: tokens });
  const requests = [writing(30_000), writing(31_000), writing(32_000, "claude-sonnet-4-6")];
  const transcript_path = transcriptOf(machine, "careless", start, requests);
  send("SessionStart", { source: "startup" });
  CARELESS_TURNS.forEach((calls, turn) => {
    const prompt_id = `turn-${turn + 1}`;
    send("UserPromptSubmit", { prompt_id, prompt: "Fix it", transcript_path });
    calls.forEach(({ tool_response, error, ...input }, index) => {
      const call = { ...input, prompt_id, tool_use_id: `call-${turn}-${index}` };
      send("PreToolUse", call);
      send(error ? "PostToolUseFailure" : "PostToolUse", { ...call, tool_response, error, duration_ms: 400 });
    });
    send("Stop", { prompt_id, transcript_path });
  });
}

/** It writes one file of that many lines, and ends. Gives the file's name and text, for the caller to commit or not. */
export function spoolWritingSession(machine, sessionId, start, repository, lines, model = MODEL) {
  const send = hooksOf(machine, sessionId, start, repository.path);
  const transcript_path = transcriptOf(machine, sessionId, start, [{ model, input_tokens: 1000 * lines, output_tokens: 50 }]);
  const file = `${sessionId}.rs`;
  const content = Array.from({ length: lines }, (_, line) => `const ${sessionId}_limit_${line}: usize = ${line};\n`).join("");
  const call = { tool_name: "Write", tool_use_id: `${sessionId}-call`, tool_input: { file_path: join(repository.path, file), content } };
  send("SessionStart", { source: "startup" });
  send("UserPromptSubmit", { prompt: "Fix it", transcript_path });
  send("PreToolUse", call);
  send("PostToolUse", { ...call, tool_response: { type: "create" }, duration_ms: 400 });
  send("Stop", { transcript_path });
  send("SessionEnd", { reason: "other" });
  return [file, content];
}
