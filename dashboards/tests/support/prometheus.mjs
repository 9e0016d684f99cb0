// The real Prometheus on loopback, filled and queried by `promtool`.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { freePort } from "../../../web/tests/support.js";
import { attributesOf } from "../loki/ingest.mjs";

function promtool(...args) {
  return execFileSync("promtool", args.map(String), { encoding: "utf8", stdio: "pipe" });
}

const timeOf = (point) => Number(BigInt(point.timeUnixNano) / 1_000_000n);

/** The samples of one OTLP metric, named as a backend that adds suffixes names them. */
function samplesOf(metric) {
  const name = metric.name.replaceAll(".", "_") + (metric.unit === "s" ? "_seconds" : "");
  if (metric.histogram) {
    return metric.histogram.dataPoints.flatMap((point) => {
      let below = 0;
      return [...point.explicitBounds, "+Inf"].map((le, index) => {
        below += Number(point.bucketCounts[index]);
        return { name: `${name}_bucket`, labels: { ...attributesOf(point.attributes), le }, value: below, time: timeOf(point) };
      });
    });
  }
  return (metric.sum ?? metric.gauge).dataPoints.map((point) => ({
    name: metric.sum ? `${name}_total` : name,
    labels: attributesOf(point.attributes),
    value: Number(point.asInt ?? point.asDouble),
    time: timeOf(point),
  }));
}

export class Prometheus {
  /** The samples of each series. */
  #series = new Map();
  #folder;
  #server;
  #url;

  /** Takes an OTLP request. A backend refuses a sample that is older than its series' latest. */
  push(request) {
    for (const { resource, scopeMetrics } of request.resourceMetrics) {
      const { "service.name": job, "service.instance.id": instance } = attributesOf(resource.attributes);
      for (const { name, labels, value, time } of scopeMetrics.flatMap((scope) => scope.metrics).flatMap(samplesOf)) {
        const pairs = Object.entries({ ...labels, job, instance }).map(([label, text]) => `${label}=${JSON.stringify(String(text))}`);
        const series = `${name}{${pairs.join(",")}}`;
        const samples = this.#series.get(series) ?? [];
        assert.ok(samples.length === 0 || samples.at(-1).time < time, `a sample of ${series} is out of order`);
        this.#series.set(series, [...samples, { value, time }]);
      }
    }
  }

  async start() {
    this.#folder = mkdtempSync(join(tmpdir(), "hooktel-prometheus-"));
    const [samples, data, config] = ["samples", "data", "config.yml"].map((name) => join(this.#folder, name));
    const lines = [...this.#series].flatMap(([series, all]) => all.map(({ value, time }) => `${series} ${value} ${time / 1000}\n`));
    writeFileSync(samples, `${lines.join("")}# EOF\n`);
    writeFileSync(config, "");
    promtool("tsdb", "create-blocks-from", "openmetrics", samples, data);
    const address = `127.0.0.1:${await freePort()}`;
    this.#url = `http://${address}`;
    const options = [`--config.file=${config}`, `--storage.tsdb.path=${data}`, `--web.listen-address=${address}`];
    this.#server = spawn("prometheus", options, { stdio: ["ignore", "ignore", "pipe"] });
    await new Promise((ready, failed) => {
      let log = "";
      this.#server.stderr.on("data", (text) => {
        log += text;
        if (log.includes("Server is ready")) {
          ready();
        }
      });
      this.#server.on("error", failed).on("exit", () => failed(new Error(log)));
    });
  }

  async stop() {
    if (this.#server?.kill()) {
      await once(this.#server, "exit");
    }
    if (this.#folder) {
      rmSync(this.#folder, { recursive: true });
    }
  }

  instant(query, at) {
    const result = JSON.parse(promtool("query", "instant", "-o", "json", "--time", at / 1000, this.#url, query));
    return result.map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }));
  }

  range(query, from, to, step) {
    const period = ["--start", from / 1000, "--end", to / 1000, "--step", `${step}ms`];
    const result = JSON.parse(promtool("query", "range", "-o", "json", ...period, this.#url, query));
    return result.map(({ metric, values }) => ({ labels: metric, points: values.map(([at, value]) => [at * 1000, Number(value)]) }));
  }
}
