//! The gateway, with OpenTelemetry's own SDK and exporter as its client.

use std::collections::HashMap;

use opentelemetry::KeyValue;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider};
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::{Tracer, TracerProvider};
use opentelemetry_otlp::{
    Compression, LogExporter, MetricExporter, Protocol, SpanExporter, WithExportConfig,
    WithHttpConfig, WithTonicConfig,
};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::logs::v1::{self as wire, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value as Number;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::{SdkMeterProvider, Temporality};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tonic::Code;
use tonic::metadata::MetadataMap;

use crate::support::backend::Backend;
use crate::support::*;

/// The builders of the three signals have the same methods, and no trait in common for all of them.
macro_rules! exporter {
    ($builder:expr, $signal:literal, $url:expr, $token:expr, $protocol:expr) => {{
        let bearer = format!("Bearer {}", $token);
        if $protocol == Protocol::Grpc {
            let mut metadata = MetadataMap::new();
            metadata.insert("authorization", bearer.parse().unwrap());
            let builder = $builder.with_tonic().with_endpoint($url).with_metadata(metadata);
            builder.with_compression(Compression::Gzip).build().unwrap()
        } else {
            let builder = $builder.with_http().with_protocol($protocol);
            let builder = builder.with_endpoint(format!("{}/v1/{}", $url, $signal));
            let headers = HashMap::from([("authorization".to_owned(), bearer)]);
            builder.with_headers(headers).with_compression(Compression::Gzip).build().unwrap()
        }
    }};
}

fn send_each_signal(url: &str, token: &str, protocol: Protocol) {
    // A gRPC channel runs on the runtime that it is made in, and an HTTP client blocks outside one.
    let _runtime = (protocol == Protocol::Grpc).then(|| RUNTIME.enter());
    let resource = Resource::builder_empty().with_service_name("stock").build();

    let logs = exporter!(LogExporter::builder(), "logs", url, token, protocol);
    let logs = SdkLoggerProvider::builder().with_batch_exporter(logs);
    let logs = logs.with_resource(resource.clone()).build();
    let logger = logs.logger("test");
    for number in 0..500 {
        let mut record = logger.create_log_record();
        record.set_body("started".into());
        record.add_attribute("number", number);
        logger.emit(record);
    }
    logs.shutdown().unwrap();

    let spans = exporter!(SpanExporter::builder(), "traces", url, token, protocol);
    let spans = SdkTracerProvider::builder().with_batch_exporter(spans);
    let spans = spans.with_resource(resource.clone()).build();
    spans.tracer("test").in_span("work", |_| {});
    spans.shutdown().unwrap();

    let deltas = || MetricExporter::builder().with_temporality(Temporality::Delta);
    let metrics = exporter!(deltas(), "metrics", url, token, protocol);
    let metrics = SdkMeterProvider::builder().with_periodic_exporter(metrics);
    let metrics = metrics.with_resource(resource).build();
    let counter = metrics.meter("test").u64_counter("used").build();
    counter.add(5, &[KeyValue::new("session.id", "a")]);
    counter.add(7, &[KeyValue::new("session.id", "b")]);
    metrics.shutdown().unwrap();
}

#[test]
fn all_three_signals_arrive_over_every_protocol() {
    for protocol in [Protocol::Grpc, Protocol::HttpBinary, Protocol::HttpJson] {
        let backend = Backend::start();
        let sandbox = Sandbox::exporting(&backend.url, "");
        let (url, token) = sandbox.serve();
        send_each_signal(&url, &token, protocol);
        sandbox.flush();
        let received = backend.received();
        assert_eq!(received.loki.select(r#"{service_name="stock"}"#).len(), 500, "{protocol:?}");
        let spans: Vec<&str> = received.spans.iter().map(|(_, span)| span.name.as_str()).collect();
        assert_eq!(spans, ["work"], "{protocol:?}");
        let (_, used) = received.metrics.iter().find(|(_, metric)| metric.name == "used").unwrap();
        let Some(Data::Sum(sum)) = &used.data else { panic!("a sum") };
        assert_eq!(sum.data_points[0].value, Some(Number::AsInt(12)), "{protocol:?}");
    }
}

#[test]
fn grpc_has_the_limits_and_the_token_of_http() {
    let sandbox = Sandbox::new("");
    let (url, token) = sandbox.serve();
    let call = |token: &str, log_records: Vec<wire::LogRecord>| {
        let scope_logs = vec![ScopeLogs { log_records, ..ScopeLogs::default() }];
        let resource_logs = vec![ResourceLogs { scope_logs, ..ResourceLogs::default() }];
        let mut request = tonic::Request::new(ExportLogsServiceRequest { resource_logs });
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        RUNTIME.block_on(async {
            let mut client = LogsServiceClient::connect(url.clone()).await.unwrap();
            client.export(request).await.map_or_else(|status| status.code(), |_| Code::Ok)
        })
    };
    let of_size = |bytes: usize| wire::LogRecord {
        severity_text: "x".repeat(bytes),
        ..wire::LogRecord::default()
    };
    assert_eq!(call(&token, vec![of_size(5 << 20)]), Code::Ok);
    assert_eq!(call("wrong", vec![of_size(1)]), Code::Unauthenticated);
    assert_eq!(call(&token, vec![of_size(17 << 20)]), Code::ResourceExhausted);
    assert_eq!(call(&token, vec![of_size(0); 200_000]), Code::ResourceExhausted);
    assert_eq!(sandbox.status()["gateway"]["counts"]["logs.received"], 1);

    let path = "opentelemetry.proto.collector.logs.v1.LogsService/Export";
    for torn in [&b""[..], b"\0\0\0\0\x09short", b"\x07\0\0\0\0", b"\x01\0\0\0\x01x"] {
        let kind = [("content-type", "application/grpc")];
        let reply = http(&format!("{url}/{path}?token={token}"), &kind, Some(torn.to_vec()));
        assert_eq!(reply.headers["grpc-status"], "3", "{torn:?}");
    }
}
