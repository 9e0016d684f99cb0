// The frames that Grafana's data sources make of each backend's answer.

import { data } from "./grafana-data.mjs";

const { time: TIME, number: NUMBER, string: STRING, other: OTHER } = data.FieldType;

function frame(refId, columns, meta) {
  const fields = columns.map(([name, type, values, more]) => ({ name, type, values, config: {}, ...more }));
  return { refId, fields, meta, length: fields[0].values.length };
}

/** The answer to an instant query is one table, and the query's legend is lost. */
function tableFrames({ refId }, vector, at) {
  if (vector.length === 0) {
    return [];
  }
  const labelNames = [...new Set(vector.flatMap(({ labels }) => Object.keys(labels)))].sort();
  const columns = [
    ["Time", TIME, vector.map(() => at)],
    ...labelNames.map((name) => [name, STRING, vector.map(({ labels }) => labels[name] ?? "")]),
    [`Value #${refId}`, NUMBER, vector.map(({ value }) => value)],
  ];
  return [frame(refId, columns, { type: data.DataFrameType.NumericLong })];
}

function seriesFrames({ refId, legendFormat }, series) {
  return series.map(({ labels, points }) => {
    const config = { displayNameFromDS: data.renderLegendFormat(legendFormat, labels) };
    const times = ["Time", TIME, points.map(([at]) => at)];
    return frame(refId, [times, ["Value", NUMBER, points.map(([, value]) => value), { labels, config }]]);
  });
}

function logFrames({ refId }, entries) {
  const columns = [
    ["labels", OTHER, entries.map((entry) => entry.fields)],
    ["Time", TIME, entries.map((entry) => entry.time)],
    ["Line", STRING, entries.map((entry) => entry.line)],
  ];
  return [frame(refId, columns)];
}

function fromLoki(loki, target, query, { from, to, step }) {
  const seconds = (length) => `${Math.round(length / 1000)}s`;
  const isInstant = target.queryType === "instant";
  const filled = query.replaceAll("$__range", seconds(to - from)).replaceAll("$__auto", seconds(isInstant ? to - from : step));
  if (loki.isLogQuery(filled)) {
    return logFrames(target, loki.logs(filled, from, to, target.maxLines ?? 1000));
  }
  return isInstant ? tableFrames(target, loki.instant(filled, to), to) : seriesFrames(target, loki.range(filled, from, to, step));
}

export function framesOf(backends, target, interpolate, period) {
  const query = interpolate(target.expr ?? target.query);
  switch (target.datasource.type) {
    case "loki":
      return fromLoki(backends.loki, target, query, period);
    case "prometheus":
      return seriesFrames(target, backends.prometheus.range(query, period.from, period.to, period.step));
    default: {
      const ids = backends.tempo.search(query, period.from, period.to).slice(0, target.limit);
      return [frame(target.refId, [["traceID", STRING, ids]])];
    }
  }
}
