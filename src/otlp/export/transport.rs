//! Makes one attempt to send one batch, over HTTP or gRPC.
//!
//! The stock OTLP exporter hides the status, `Retry-After` and partial success, which are the
//! receipt, so it is not used.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use axum::http;
use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_client::LogsServiceClient;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_client::MetricsServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use reqwest::Client;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use tokio::sync::OnceCell;
use tonic::Code;
use tonic::codec::CompressionEncoding;

use super::answer::Answer;
use super::client;
use super::retry_after::RetryAfter;
use crate::enrich::redact::{MASK, Redactor};
use crate::otlp::wire::{JSON, PROTOBUF, PartialSuccess};
use crate::otlp::{Batch, SENDER_HEADER};
use crate::system::config::{Exporter, Protocol, Signal};

const MAX_MESSAGE: usize = 600;

/// The way to one exporter for one signal.
pub struct Transport {
    exporter: Exporter,
    installation_id: String,
    /// Built on first use, and again after a failure: a missing certificate file may yet appear.
    client: OnceCell<Client>,
    pub retry_after: RetryAfter,
}

impl Transport {
    pub fn new(exporter: &Exporter, signal: Signal, installation_id: &str) -> Self {
        Transport {
            exporter: exporter.for_signal(signal),
            installation_id: installation_id.to_owned(),
            client: OnceCell::new(),
            retry_after: RetryAfter::default(),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.exporter.timeout
    }

    pub async fn send(&self, batch: &Batch) -> Answer {
        let attempt = async {
            let client = self.client.get_or_try_init(|| async { self.connect() }).await?;
            if self.exporter.protocol == Protocol::Grpc {
                self.send_grpc(client, batch).await
            } else {
                self.send_http(client, batch).await
            }
        };
        let mut answer =
            attempt.await.unwrap_or_else(|error| Answer::unreachable(format!("{error:#}")));
        answer.message = safe_to_show(&answer.message, &self.exporter);
        answer
    }

    fn connect(&self) -> Result<Client> {
        let mut headers = self.exporter.headers.0.clone();
        headers.insert(SENDER_HEADER, HeaderValue::try_from(&self.installation_id)?);
        let builder = client::for_exporter(&self.exporter, &self.exporter.endpoint.0)?
            .default_headers(headers);
        Ok(if self.exporter.protocol == Protocol::Grpc {
            builder.http2_prior_knowledge()
        } else {
            builder
        }
        .build()?)
    }

    async fn send_http(&self, client: &Client, batch: &Batch) -> Result<Answer> {
        let (kind, mut body) = if self.exporter.protocol == Protocol::HttpJson {
            (JSON, batch.to_json()?)
        } else {
            (PROTOBUF, batch.encode())
        };
        let mut request =
            client.post(self.exporter.url_for(batch.signal())).header(CONTENT_TYPE, kind);
        if self.exporter.gzip {
            let compress = move || {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(&body).and_then(|()| encoder.finish())
            };
            body = tokio::task::spawn_blocking(compress).await??;
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let exchange = async {
            let response = request.body(body).send().await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok(Answer::from_http(
                batch.signal(),
                status,
                &headers,
                &client::body(response, client::MAX_REPLY).await?,
            ))
        };
        let answer: reqwest::Result<Answer> = exchange.await;
        Ok(match answer {
            Ok(answer) => answer,
            Err(error) if error.is_timeout() => Answer::timed_out(client::describe(error)),
            Err(error) => Answer::unreachable(client::describe(error)),
        })
    }

    /// tonic does the framing, and the same client as for HTTP carries it, so TLS and proxies are
    /// set up once.
    async fn send_grpc(&self, client: &Client, batch: &Batch) -> Result<Answer> {
        let (client, base) = (
            client.clone(),
            self.exporter
                .endpoints
                .get(&batch.signal())
                .unwrap_or(&self.exporter.endpoint)
                .0
                .clone(),
        );
        let carrier = tower::service_fn(move |request: http::Request<tonic::body::Body>| {
            let (head, body) = request.into_parts();
            let mut url = base.clone();
            url.set_path(head.uri.path());
            let request = client.post(url).headers(head.headers);
            async move {
                let body = axum::body::to_bytes(axum::body::Body::new(body), usize::MAX)
                    .await
                    .map_err(|error| tonic::Status::internal(error.to_string()))?;
                let response = request.body(body).send().await.map_err(|error| {
                    let code =
                        if error.is_timeout() { Code::DeadlineExceeded } else { Code::Unavailable };
                    tonic::Status::new(code, client::describe(error))
                })?;
                Ok::<_, tonic::Status>(http::Response::<reqwest::Body>::from(response))
            }
        });
        macro_rules! export {
            ($client:ident, $request:expr, $rejected:ident) => {{
                // The Collector compresses its reply if the request was.
                let client = $client::new(carrier).accept_compressed(CompressionEncoding::Gzip);
                let mut client = if self.exporter.gzip {
                    client.send_compressed(CompressionEncoding::Gzip)
                } else {
                    client
                };
                let partial = client
                    .export($request.clone())
                    .await
                    .map(|reply| reply.into_inner().partial_success);
                partial.map(|partial| {
                    partial.map(|it| PartialSuccess {
                        rejected: it.$rejected,
                        error_message: it.error_message,
                    })
                })
            }};
        }
        let reply = match batch {
            Batch::Logs(request) => export!(LogsServiceClient, request, rejected_log_records),
            Batch::Traces(request) => export!(TraceServiceClient, request, rejected_spans),
            Batch::Metrics(request) => export!(MetricsServiceClient, request, rejected_data_points),
        };
        Ok(reply.map_or_else(
            |status| Answer::from_grpc(&status),
            |partial| Answer::accepted(batch.signal(), "gRPC OK", partial),
        ))
    }
}

/// A backend's words on one line, without any credential that it echoed.
pub fn safe_to_show(words: &str, exporter: &Exporter) -> String {
    let masked = exporter
        .credentials()
        .iter()
        .fold(words.to_owned(), |words, credential| words.replace(credential, MASK));
    Redactor::default().line(&masked, MAX_MESSAGE)
}
