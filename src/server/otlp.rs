//! Receives OTLP for the gateway, over HTTP and gRPC. It answers once the data is on disk, and
//! never waits for a backend.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use prost::Message;
use serde_json::json;

use super::bodies::{Decoded, discard};
use super::{Failure, Server, grpc};
use crate::otlp::SENDER_HEADER;
use crate::otlp::gateway::receive::{self, Fault, MAX_BODY};
use crate::otlp::wire::{JSON, PROTOBUF};
use crate::system::config::Signal;

/// How a request is encoded, and so how it is answered.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Protobuf,
    Json,
    Grpc,
}

impl Form {
    fn of(headers: &HeaderMap) -> Option<Form> {
        match word(headers, header::CONTENT_TYPE.as_str()).as_str() {
            PROTOBUF => Some(Form::Protobuf),
            JSON => Some(Form::Json),
            grpc::CONTENT_TYPE | "application/grpc+proto" => Some(Form::Grpc),
            _ => None,
        }
    }
}

fn word(headers: &HeaderMap, name: &str) -> String {
    let value = headers
        .get(name)
        .map(|value| String::from_utf8_lossy(value.as_bytes()))
        .unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

pub fn routes() -> Router<Arc<Server>> {
    let mut router = Router::new();
    for signal in Signal::ALL {
        let handler = post(move |server, headers, body| receive(server, signal, headers, body));
        router = router.route(&format!("/v1/{}", signal.name()), handler.clone());
        router = router.route(grpc::path_of(signal), handler);
    }
    router
}

pub fn is_own_path(path: &str) -> bool {
    path.starts_with("/v1/") || Signal::ALL.map(grpc::path_of).contains(&path)
}

/// A `google.rpc.Status` in the request's own encoding.
pub fn refusal(request: &HeaderMap, Failure(status, message): Failure) -> Response {
    match Form::of(request) {
        Some(Form::Grpc) => grpc::refusal(Failure(status, message)),
        Some(Form::Protobuf) => {
            let body = tonic_types::Status { message, ..Default::default() }.encode_to_vec();
            (status, [(header::CONTENT_TYPE, PROTOBUF)], body).into_response()
        }
        Some(Form::Json) | None => {
            (status, axum::Json(json!({"message": message}))).into_response()
        }
    }
}

async fn receive(
    State(server): State<Arc<Server>>,
    signal: Signal,
    headers: HeaderMap,
    body: Body,
) -> Response {
    match take(server, signal, &headers, body).await {
        Ok(Form::Json) => ([(header::CONTENT_TYPE, JSON)], "{}").into_response(),
        Ok(Form::Protobuf) => ([(header::CONTENT_TYPE, PROTOBUF)], "").into_response(),
        Ok(Form::Grpc) => grpc::success(),
        Err(failure) => refusal(&headers, failure),
    }
}

/// Gives the request's form, and whether it declares gzip.
fn check_headers(server: &Server, headers: &HeaderMap) -> Result<(Form, bool), Failure> {
    if headers.get(SENDER_HEADER).is_some_and(|sender| *sender == server.instance_id) {
        let cause = "hooktel does not export to itself".to_owned();
        return Err(Failure(StatusCode::LOOP_DETECTED, cause));
    }
    let form = Form::of(headers);
    let encoding = match form {
        Some(Form::Grpc) => word(headers, grpc::ENCODING),
        _ => word(headers, header::CONTENT_ENCODING.as_str()),
    };
    match (form, encoding.as_str()) {
        (Some(form), "" | "identity") => Ok((form, false)),
        (Some(form), "gzip") => Ok((form, true)),
        _ => Err(Failure(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("send {PROTOBUF}, {JSON} or gRPC, plain or with gzip"),
        )),
    }
}

async fn take(
    server: Arc<Server>,
    signal: Signal,
    headers: &HeaderMap,
    body: Body,
) -> Result<Form, Failure> {
    let (form, declares_gzip) = match check_headers(&server, headers) {
        Ok(checked) => checked,
        Err(failure) => {
            discard(body).await;
            return Err(failure);
        }
    };
    let received = server.bodies.receive(headers, body, MAX_BODY).await?;
    let (decoding_server, storing_server) = (server.clone(), server.clone());
    let decode = move |mut bytes: Vec<u8>| {
        let server = decoding_server;
        let is_zipped = if form == Form::Grpc { grpc::unframe(&mut bytes)? } else { declares_gzip };
        let plain = if is_zipped { receive::inflate(&bytes)? } else { bytes };
        let batch = receive::decode(signal, &plain, form == Form::Json)?;
        let config = server.config.borrow().clone();
        let digest = *blake3::hash(&plain).as_bytes();
        let deliveries = server.gateway.take(batch, digest, &config, &server.instance_id);
        Ok(Decoded { value: deliveries, plain_size: plain.len() })
    };
    let store = move |deliveries| storing_server.intake.native(deliveries);
    let committed = server.bodies.process(received, decode, store).await?;
    committed.map(|()| form).map_err(|_| server.store_failure())
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        match fault {
            Fault::Malformed(cause) => Failure::bad_request(cause),
            Fault::TooLarge(cause) => Failure(StatusCode::PAYLOAD_TOO_LARGE, cause.to_owned()),
        }
    }
}
