// Writes a Claude Code transcript for `hooktel import`.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export class Transcript {
  rows = [];

  constructor(sessionId, start, project = "shop") {
    Object.assign(this, { sessionId, clock: start, project });
  }

  add(type, more) {
    this.clock += 1000;
    const { sessionId, promptId } = this;
    const uuid = `${sessionId}-${this.rows.length}`;
    const place = { sessionId, promptId, cwd: `/gone/${this.project}`, gitBranch: "main", version: "2.1.358" };
    const parentUuid = this.rows.at(-1)?.uuid ?? null;
    this.rows.push({ type, uuid, parentUuid, timestamp: new Date(this.clock).toISOString(), ...place, ...more });
    return this;
  }

  prompt(text) {
    this.promptId = `${this.sessionId}-turn-${this.rows.length}`;
    return this.add("user", { message: { role: "user", content: text } });
  }

  /** One model request, whose prompt has `tokens` tokens. */
  reply(content, tokens, model = "claude-sonnet-4-5") {
    const id = `${this.sessionId}-message-${this.rows.length}`;
    const stop_reason = content.type === "text" ? "end_turn" : "tool_use";
    const usage = { input_tokens: tokens, output_tokens: 0 };
    return this.add("assistant", {
      requestId: id,
      message: { id, role: "assistant", model, content: [content], stop_reason, usage },
    });
  }

  say(text, tokens, model) {
    return this.reply({ type: "text", text }, tokens, model);
  }

  call(name, input, output, tokens) {
    const id = `${this.sessionId}-call-${this.rows.length}`;
    this.reply({ type: "tool_use", id, name, input }, tokens);
    return this.add("user", {
      message: { role: "user", content: [{ type: "tool_result", tool_use_id: id, content: output }] },
    });
  }

  compact() {
    return this.add("system", { subtype: "compact_boundary", compactMetadata: { trigger: "auto", preTokens: 90000 } });
  }

  writeTo(box) {
    const folder = join(box.env.CLAUDE_CONFIG_DIR, "projects", this.project);
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, `${this.sessionId}.jsonl`), this.rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
  }
}
