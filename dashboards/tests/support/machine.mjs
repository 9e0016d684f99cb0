// One machine's hooktel, which is played the real agents' recorded sessions at chosen times.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BINARY, ROOT, sandbox } from "../../../web/tests/support.js";

const CORPUS = join(ROOT, "tests/data/corpus");
const ISO_TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z/g;

const jsonLines = (text) => text.split("\n").filter(Boolean).map((line) => JSON.parse(line));

function shifted(transcript, shift) {
  return transcript
    .replace(ISO_TIME, (time) => new Date(Date.parse(time) + shift).toISOString())
    .replace(/(?<=_at_ms":)\d+/g, (time) => Number(time) + shift)
    .replace(/(?<=_at":)\d+/g, (time) => Number(time) + Math.round(shift / 1000));
}

function readTranscripts(folder) {
  const names = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  return names.map((name) => [name, readFileSync(join(folder, name), "utf8")]);
}

/** When each hook fired. Codex's were not timed, so they are spread over its transcripts' time. */
function hookTimes(folder, count, transcripts) {
  const arrivals = join(folder, "arrivals.jsonl");
  if (existsSync(arrivals)) {
    return jsonLines(readFileSync(arrivals, "utf8")).map((arrival) => Math.floor(arrival.unix_nano / 1e6));
  }
  const rows = transcripts.flatMap(([, text]) => jsonLines(text)).map((row) => Date.parse(row.timestamp));
  const [first, last] = [Math.min(...rows), Math.max(...rows)];
  return Array.from({ length: count }, (_, index) => Math.round(first + ((last - first) * index) / (count - 1)));
}

export class Machine {
  #box;
  #serial = 0;

  static async start(id, identity, endpoint) {
    const machine = Object.assign(new Machine(), { id, ...identity });
    const names = Object.entries({ instance_id: id, ...identity }).map(([key, value]) => `${key} = "${value}"`);
    machine.#box = await sandbox(`[identity]\n${names.join("\n")}\n[health]\ncanary_interval = "0s"\n`);
    machine.addExporter("main", endpoint, 'content = "summary"');
    return machine;
  }

  get home() {
    return this.#box.home;
  }

  addExporter(name, endpoint, more) {
    const path = join(this.#box.home, "config.toml");
    const table = `[export.${name}]\nendpoint = "${endpoint}"\nprotocol = "http/json"\nverify = false\nbackfill = true\n${more}\n`;
    writeFileSync(`${path}.draft`, readFileSync(path, "utf8") + table);
    renameSync(`${path}.draft`, path);
  }

  /** Does not block, since the backend is in this process. Gives the exit code and all output. */
  attempt(...args) {
    const { env, home } = this.#box;
    return new Promise((done) => {
      execFile(BINARY, args, { env, cwd: home }, (error, stdout, stderr) => {
        done({ code: error ? error.code : 0, output: stdout + stderr });
      });
    });
  }

  /** Fails with the command's output unless it succeeds. */
  async run(...args) {
    const { code, output } = await this.attempt(...args);
    assert.equal(code, 0, `hooktel ${args.join(" ")} exited ${code}:\n${output}`);
  }

  /** Starts a daemon whose wall clock is the one that `setClock` sets. */
  async startDaemon() {
    const clock = { FAKETIME_TIMESTAMP_FILE: join(this.#box.home, "clock"), FAKETIME_NO_CACHE: "1" };
    const env = { ...this.#box.env, ...clock, PATH: process.env.PATH };
    // Without `-m`, faketime is not thread-safe, and now and then gives the daemon the real time.
    const command = ["-m", "--exclude-monotonic", "-f", "+0", "env", "-u", "FAKETIME", BINARY, "serve"];
    const daemon = spawn("faketime", command, { env, stdio: "ignore" });
    await once(daemon, "spawn");
    while (!existsSync(join(this.#box.home, "state/control.sock"))) {
      assert.equal(daemon.exitCode, null);
      await sleep(20);
    }
  }

  /** The clock runs on from this time in the past. */
  setClock(time) {
    const path = join(this.#box.home, "clock");
    writeFileSync(`${path}.draft`, `-${Math.round((Date.now() - time) / 1000)}`);
    renameSync(`${path}.draft`, path);
  }

  /** For a command that only reads. */
  read(...args) {
    return this.#box.run([...args, "--json"]);
  }

  /** Leaves a payload as a hook would have at that time. */
  spool(header, time, payload) {
    const name = [BigInt(time) * 1_000_000n + 1n, this.#serial++].map((part) => part.toString(16).padStart(16, "0")).join("");
    const path = join(this.#box.home, "state/spool", name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.draft`, `${JSON.stringify({ format: 1, ...header })}\n${JSON.stringify(payload)}`);
    renameSync(`${path}.draft`, path);
  }

  writeTranscript(name, rows) {
    const path = join(this.#box.home, name);
    writeFileSync(path, rows.map((row) => `${JSON.stringify(row)}\n`).join(""));
    return path;
  }

  /** `edit` may change the text of the hooks and the transcripts. */
  spoolRecording(name, project, start, edit = (text) => text) {
    const folder = join(CORPUS, name);
    const hooks = jsonLines(edit(readFileSync(join(folder, "hooks.jsonl"), "utf8")));
    const transcripts = readTranscripts(join(folder, "transcripts"));
    const times = hookTimes(folder, hooks.length, transcripts);
    const shift = start - times[0];
    const copies = join(this.#box.home, "transcripts", name);
    for (const [file, text] of transcripts) {
      mkdirSync(dirname(join(copies, file)), { recursive: true });
      writeFileSync(join(copies, file), shifted(edit(text), shift));
    }
    hooks.forEach((hook, index) => {
      for (const key of ["transcript_path", "agent_transcript_path"].filter((it) => hook[it])) {
        const depth = hook[key].includes("/subagents/") ? 3 : 1;
        hook[key] = join(copies, ...hook[key].split("/").slice(-depth));
      }
      this.spool({ agent: dirname(name), source_app: project }, times[index] + shift, hook);
    });
  }

  close() {
    this.#box.close();
  }
}
