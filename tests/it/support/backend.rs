//! An OTLP backend on loopback: the Loki double for logs, lists for spans and metrics, and scripted
//! faults.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{
    LogsService, LogsServiceServer,
};
use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::Value;

use super::loki::{Loki, Pairs, pairs};
use super::{RUNTIME, gunzip};

#[derive(Clone)]
pub enum Behaviour {
    Accept,
    /// Answers so, and stores nothing.
    Reply(u16, Vec<(&'static str, &'static str)>, Vec<u8>),
    /// Stores the data, and answers late or, in effect, never.
    AcknowledgeAfter(Duration),
    /// Stores the data, and breaks the connection in mid-answer.
    Reset,
    /// Stores nothing and never answers, as when the request does not arrive in time.
    Hang,
}

impl Behaviour {
    /// An error as Loki words it.
    pub fn status(code: u16, words: &str) -> Behaviour {
        Behaviour::Reply(
            code,
            Vec::new(),
            tonic_types::Status { message: words.to_owned(), ..Default::default() }.encode_to_vec(),
        )
    }
}

type Script = Box<dyn FnMut(&str, &[u8]) -> Behaviour + Send>;

#[derive(Default)]
pub struct Received {
    pub loki: Loki,
    /// Each with its `service.name`.
    pub spans: Vec<(String, Span)>,
    pub metrics: Vec<(Pairs, Metric)>,
    /// Every request, stored or not: when it came, its headers and its plain body.
    pub requests: Vec<(i64, HeaderMap, Vec<u8>)>,
    /// What every query is answered with, in place of its result.
    pub query_failure: Option<StatusCode>,
    /// Decides from a request's signal and plain body.
    script: Option<Script>,
}

#[derive(Clone)]
pub struct Backend {
    pub url: String,
    received: Arc<Mutex<Received>>,
}

/// Serves a router on a free port of loopback until the tests end.
pub fn serve(router: axum::Router) -> String {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(async { axum::serve(listener, router).await });
    url
}

impl Backend {
    pub fn start() -> Backend {
        let backend = Backend { url: String::new(), received: Default::default() };
        let gzip = tonic::codec::CompressionEncoding::Gzip;
        // Like the Collector, it compresses its reply whether or not the client offered to read
        // that.
        let grpc = tower::ServiceBuilder::new()
            .map_request(|mut request: axum::extract::Request| {
                if let Some(encoding) = request.headers().get("grpc-encoding").cloned() {
                    request.headers_mut().insert("grpc-accept-encoding", encoding);
                }
                request
            })
            .service(
                LogsServiceServer::new(backend.clone())
                    .accept_compressed(gzip)
                    .send_compressed(gzip),
            );
        let query = async |State(backend): State<Backend>,
                           Query(parameters): Query<HashMap<String, String>>| {
            let received = backend.received();
            match received.query_failure {
                Some(status) => Err(status),
                None => Ok(axum::Json(received.loki.query_range(&parameters))),
            }
        };
        let router = axum::Router::new()
            .route("/otlp/v1/{signal}", post(receive))
            .route("/loki/api/v1/query_range", get(query))
            .route_service("/opentelemetry.proto.collector.logs.v1.LogsService/Export", grpc)
            .layer(DefaultBodyLimit::disable());
        Backend { url: serve(router.with_state(backend.clone())), ..backend }
    }

    pub fn received(&self) -> MutexGuard<'_, Received> {
        self.received.lock().unwrap()
    }

    pub fn script(&self, mut script: impl FnMut(&[u8]) -> Behaviour + Send + 'static) {
        self.script_by_signal(move |_, body| script(body));
    }

    pub fn script_by_signal(&self, script: impl FnMut(&str, &[u8]) -> Behaviour + Send + 'static) {
        self.received().script = Some(Box::new(script));
    }

    pub fn always(&self, behaviour: Behaviour) {
        self.script(move |_| behaviour.clone());
    }

    /// The bodies of the records that Loki kept.
    pub fn records(&self) -> Vec<Value> {
        self.received()
            .loki
            .select(r#"{service_name="claude-code-hooks"}"#)
            .iter()
            .map(|entry| serde_json::from_str(&entry.line).unwrap())
            .collect()
    }

    pub fn all_bytes(&self) -> Vec<u8> {
        self.received().requests.iter().flat_map(|(.., body)| body.clone()).collect()
    }

    fn decide(&self, signal: &str, headers: HeaderMap, body: &[u8]) -> Behaviour {
        let mut received = self.received();
        received.requests.push((super::now(), headers, body.to_vec()));
        received.script.as_mut().map_or(Behaviour::Accept, |script| script(signal, body))
    }
}

fn decode<T: Message + Default + serde::de::DeserializeOwned>(
    headers: &HeaderMap,
    body: &[u8],
) -> T {
    match headers["content-type"].to_str().unwrap() {
        "application/json" => serde_json::from_slice(body).unwrap(),
        "application/x-protobuf" => T::decode(body).unwrap(),
        other => panic!("Loki refuses the content type {other}"),
    }
}

async fn receive(
    State(backend): State<Backend>,
    Path(signal): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let body = if headers.contains_key("content-encoding") { gunzip(&body) } else { body.to_vec() };
    let mut behaviour = backend.decide(&signal, headers.clone(), &body);
    if !matches!(behaviour, Behaviour::Reply(..) | Behaviour::Hang) {
        let mut received = backend.received();
        match signal.as_str() {
            "logs" => {
                behaviour = received
                    .loki
                    .push(&decode(&headers, &body))
                    .map_or_else(|words| Behaviour::status(400, &words), |()| behaviour)
            }
            "traces" => {
                for resource in decode::<ExportTraceServiceRequest>(&headers, &body).resource_spans
                {
                    let service =
                        pairs(&resource.resource.unwrap().attributes)["service.name"].clone();
                    received.spans.extend(
                        resource
                            .scope_spans
                            .into_iter()
                            .flat_map(|scope| scope.spans)
                            .map(|span| (service.clone(), span)),
                    );
                }
            }
            _ => {
                for resource in
                    decode::<ExportMetricsServiceRequest>(&headers, &body).resource_metrics
                {
                    let labels = pairs(&resource.resource.unwrap().attributes);
                    received.metrics.extend(
                        resource
                            .scope_metrics
                            .into_iter()
                            .flat_map(|scope| scope.metrics)
                            .map(|metric| (labels.clone(), metric)),
                    );
                }
            }
        }
    }
    match behaviour {
        Behaviour::Accept => {}
        Behaviour::Hang => std::future::pending().await,
        Behaviour::AcknowledgeAfter(delay) => tokio::time::sleep(delay).await,
        Behaviour::Reset => {
            return Body::from_stream(futures_util::stream::iter([
                Ok(vec![0_u8]),
                Err(std::io::Error::other("reset")),
            ]))
            .into_response();
        }
        Behaviour::Reply(status, headers, body) => {
            return (
                StatusCode::from_u16(status).unwrap(),
                axum::response::AppendHeaders(headers),
                Body::from(body),
            )
                .into_response();
        }
    }
    StatusCode::NO_CONTENT.into_response()
}

#[tonic::async_trait]
impl LogsService for Backend {
    async fn export(
        &self,
        request: tonic::Request<ExportLogsServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportLogsServiceResponse>> {
        match self.decide(
            "logs",
            request.metadata().clone().into_headers(),
            &request.get_ref().encode_to_vec(),
        ) {
            Behaviour::Reply(401, ..) => Err(tonic::Status::unauthenticated("who are you")),
            _ => self
                .received()
                .loki
                .push(request.get_ref())
                .map(|()| ExportLogsServiceResponse::default().into())
                .map_err(tonic::Status::invalid_argument),
        }
    }
}
