// Ten days of a small team's work, exported by the real binary into the backends' doubles.

import assert from "node:assert/strict";
import { join } from "node:path";
import { entriesOf } from "../loki/ingest.mjs";
import { Loki } from "../loki/query.mjs";
import { Machine } from "./machine.mjs";
import { spoolCarelessSession, spoolFruitlessSession, spoolWritingSession } from "./made-up.mjs";
import { Prometheus } from "./prometheus.mjs";
import { Receiver } from "./receiver.mjs";
import { Repository } from "./repository.mjs";
import { Tempo } from "./tempo.mjs";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Names that hold one another, or that mean something in a pattern, show up a loose filter. */
const IDENTITIES = {
  laptop: { user: "dev", team: "core" },
  desktop: { user: "dev-ops", team: "core (infra)" },
  retired: {},
};

const withUnpricedModel = (text) => text.replaceAll("claude-opus-5-6", "unlisted-model");

/** How many days ago, on which machine, which recording and in which project. */
const HISTORY = [
  [9, "laptop", "claude-code/parallel", "api"],
  [9, "desktop", "codex/direct", "legacy-api"],
  [5, "retired", "claude-code/minimal", "api"],
  [4, "laptop", "claude-code/tools", "api"],
  [4, "desktop", "claude-code/mcp", "legacy-api"],
  [3, "laptop", "codex/default", "api-gateway"],
  [3, "laptop", "claude-code/skills", "c++"],
  [3, "desktop", "claude-code/session", "api", withUnpricedModel],
  [2, "laptop", "claude-code/permissions", "legacy-api"],
  [2, "desktop", "claude-code/api-error", "api"],
  [2, "desktop", "codex/odd-tools", "c++"],
];

/** The made-up sessions that write code run beside this recording, which spares them a daemon of their own. */
const WITH_CODE = "claude-code/tools";

export class Team {
  loki = new Loki();
  tempo = new Tempo();
  prometheus = new Prometheus();
  machines = {};
  /** The time at which all has been sent. */
  now;
  #repository;
  #receiver = new Receiver((path, body) => this.#receive(path, body));

  #receive(path, body) {
    const [, backend, , signal] = path.split("/");
    if (backend === "good" && signal === "logs") {
      this.loki.entries.push(...entriesOf(body));
    } else if (backend === "good" && signal === "traces") {
      this.tempo.push(body);
    } else if (backend === "good") {
      this.prometheus.push(body);
    }
    return { good: 204, refusing: 400, down: 503 }[backend];
  }

  async start() {
    const url = await this.#receiver.start();
    for (const [id, identity] of Object.entries(IDENTITIES)) {
      this.machines[id] = await Machine.start(id, identity, `${url}/good`);
    }
    await this.#playHistory();
    this.#receiver.check();
    await this.#playLastMinutes(url);
    this.#receiver.check();
    this.now = Math.ceil(Date.now() / 1000) * 1000;
    await this.prometheus.start();
  }

  async #playHistory() {
    const midnight = Math.floor(Date.now() / DAY) * DAY;
    for (const [index, [daysAgo, id, recording, project, edit]] of HISTORY.entries()) {
      const start = midnight - daysAgo * DAY + index * HOUR + 10 * MINUTE;
      this.machines[id].spoolRecording(recording, project, start, edit);
      if (recording === WITH_CODE) this.#writeCode(this.machines[id], start);
      this.machines[id].setClock(start + MINUTE);
      await this.machines[id].startDaemon();
      await this.machines[id].run("flush", "--final");
      await this.machines[id].run("stop");
    }
  }

  /** Each session's id says what becomes of its code. */
  #writeCode(machine, start) {
    const repository = new Repository(join(machine.home, "api"), start - HOUR);
    const write = (sessionId, lines, model) => spoolWritingSession(machine, sessionId, start, repository, lines, model);
    const afterwards = start + MINUTE / 2;
    write("discarded", 6);
    repository.commit(...write("landed", 7), afterwards);
    repository.commit(...write("landed_unpriced", 8, "unlisted-model"), afterwards);
    repository.commit(...write("reverted", 9), afterwards);
    repository.revertLastCommit(afterwards + 1000);
    repository.commit(...write("reverted_later", 10), afterwards + 2000);
    this.#repository = repository;
  }

  /** The laptop is healthy, though its tests are red. On the desktop calls fail, one backend refuses records, and another is down. */
  async #playLastMinutes(url) {
    const { laptop, desktop } = this.machines;
    const start = Date.now() - MINUTE;
    laptop.spoolRecording("claude-code/subagent", "api", start);
    spoolCarelessSession(laptop, start);
    this.#repository.revertLastCommit(start);
    await laptop.run("init", "--agent", "claude-code", "--native", "off");
    await laptop.run("mark", "faster tests");
    await laptop.run("flush", "--final");
    await laptop.run("doctor", "--timeout", "60s");
    await laptop.run("flush");

    spoolFruitlessSession(desktop, start);
    desktop.spool({ agent: "claude-code" }, start, "not an object");
    desktop.addExporter("refusing", `${url}/refusing`, 'signals = ["logs"]');
    await desktop.run("flush", "--final");
    desktop.addExporter("down", `${url}/down`, 'signals = ["logs"]');
    const doctor = await desktop.attempt("doctor");
    assert.equal(doctor.code, 1, doctor.output);
    // A flush fails here for the backend that is down, but sends all the rest.
    const isSent = ({ streams }) => Object.values(streams).every((account) => account.pending === 0);
    for (let isDone = false; !isDone; ) {
      const { main, refusing } = JSON.parse(desktop.read("status")).exporters;
      isDone = isSent(main) && isSent(refusing);
      // The last round sends the backlog's final size.
      await desktop.attempt("flush", "--timeout", "2s");
    }
    await Promise.all([laptop.run("stop"), desktop.run("stop")]);
  }

  async close() {
    Object.values(this.machines).forEach((machine) => machine.close());
    this.#receiver.close();
    await this.prometheus.stop();
  }
}
