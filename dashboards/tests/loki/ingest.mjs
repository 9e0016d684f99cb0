// What a default Loki makes of OTLP logs.

const DEFAULT_LABELS = ["service.name", "service.namespace", "service.instance.id", "deployment.environment.name"];

export function attributesOf(attributes = []) {
  return Object.fromEntries(attributes.map(({ key, value }) => [key, String(Object.values(value)[0])]));
}

function renamed(pairs) {
  return Object.fromEntries(pairs.map(([key, value]) => [key.replace(/[^A-Za-z0-9]+/g, "_"), value]));
}

/** Each entry has its index labels, its structured metadata, its line and its time in milliseconds. */
export function entriesOf(request) {
  return request.resourceLogs.flatMap(({ resource, scopeLogs }) => {
    const shared = Object.entries(attributesOf(resource.attributes));
    const labels = renamed(shared.filter(([key]) => DEFAULT_LABELS.includes(key)));
    const sharedMetadata = shared.filter(([key]) => !DEFAULT_LABELS.includes(key));
    return scopeLogs
      .flatMap((scope) => scope.logRecords)
      .map((log) => {
        const own = { ...attributesOf(log.attributes), trace_id: log.traceId, span_id: log.spanId, severity_text: log.severityText };
        const metadata = renamed([...sharedMetadata, ...Object.entries(own)].filter(([, value]) => value));
        return { labels, metadata, line: log.body.stringValue, time: Number(log.timeUnixNano) / 1e6 };
      });
  });
}
