// `rate` and `increase` in the real Prometheus, on a day of samples that bear the daemon's own times.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { call } from "../../web/tests/support.js";
import { Machine } from "./support/machine.mjs";
import { documented } from "./support/manual.mjs";
import { Prometheus } from "./support/prometheus.mjs";
import { Receiver } from "./support/receiver.mjs";
import { HOUR, MINUTE } from "./support/team.mjs";

const INSTALLED = Date.now() - 24 * HOUR;
const [FIRST_BURST, AFTER_A_PAUSE, STEADY, AFTER_A_RESTART] = [2, 6, 10, 14].map((hours) => INSTALLED + hours * HOUR);
const [FAILURES, CALLS_A_MINUTE, PERCENTILE] = Object.values(documented("promql"));

const prometheus = new Prometheus();
const receiver = new Receiver((path, body) => {
  if (path.endsWith("/metrics")) prometheus.push(body);
  return 204;
});
let machine;

async function fail(count, time, duration_ms) {
  machine.setClock(time);
  for (let number = 0; number < count; number++) {
    machine.spool({ agent: "claude-code" }, time, call(`${time}-${number}`, "make", { error: "Exit code 1", duration_ms }));
  }
  await machine.run("flush");
  receiver.check();
}

before(async () => {
  machine = await Machine.start("laptop", {}, await receiver.start());
  machine.setClock(INSTALLED);
  await machine.startDaemon();
  await fail(0, INSTALLED);
  await fail(10, FIRST_BURST, 40_000);
  await fail(1, AFTER_A_PAUSE, 700);
  for (let step = 0; step < 60; step++) await fail(1, STEADY + (step * MINUTE) / 3, 700);
  await machine.run("stop");
  await machine.startDaemon();
  await fail(5, AFTER_A_RESTART, 700);
  await machine.run("stop");
  receiver.check();
  await prometheus.start();
});

after(async () => {
  machine.close();
  receiver.close();
  await prometheus.stop();
});

const answer = (query, at) => prometheus.instant(query, at)[0]?.value ?? 0;

/** Prometheus stretches a rise by up to half of the distance between samples at each end. */
function assertNear(actual, expected) {
  assert.ok(Math.abs(actual - expected) <= 0.06 * expected, `${actual} is not about ${expected}`);
}

test("increase counts a series' first events, and the first after a pause or a restart", () => {
  const inHourAround = (time) => answer(FAILURES, time + 30 * MINUTE);
  assertNear(inHourAround(FIRST_BURST), 10);
  assertNear(inHourAround(AFTER_A_PAUSE), 1);
  assertNear(inHourAround(STEADY), 60);
  assertNear(inHourAround(AFTER_A_RESTART), 5);
  assertNear(answer(FAILURES.replace("1h", "24h"), Date.now()), 76);
});

test("increase counts nothing from outside its period", () => {
  for (const time of [FIRST_BURST - MINUTE, AFTER_A_PAUSE - MINUTE, AFTER_A_PAUSE + 2 * HOUR]) {
    assert.equal(answer(FAILURES, time), 0);
  }
});

test("rate gives the pace of steady work, and the period's own percentile", () => {
  assertNear(answer(CALLS_A_MINUTE, STEADY + 15.5 * MINUTE), 3);
  // A histogram knows only the bucket that a percentile is in.
  const [slow, quick] = [FIRST_BURST, AFTER_A_PAUSE].map((time) => answer(PERCENTILE, time + MINUTE));
  assert.ok(slow > 15 && slow <= 60 && quick > 0.5 && quick <= 1, `${slow} and ${quick}`);
});
