//! The gateway's OTLP/HTTP receiver. It answers once the data is on disk, and never waits for a backend.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use prost::Message;
use serde_json::json;

use super::bodies::{Decoded, discard};
use super::{Failure, Hub};
use crate::config::Signal;
use crate::gateway::receive::{self, Fault, MAX_BODY};
use crate::otlp::SENDER_HEADER;
use crate::otlp::wire::{JSON, PROTOBUF};

fn word(headers: &HeaderMap, name: header::HeaderName) -> String {
    let value = headers
        .get(name)
        .map(|value| String::from_utf8_lossy(value.as_bytes()))
        .unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// A `google.rpc.Status` in the request's own encoding.
pub fn refusal(request: &HeaderMap, Failure(status, message): Failure) -> Response {
    match word(request, header::CONTENT_TYPE) == PROTOBUF {
        true => (
            status,
            [(header::CONTENT_TYPE, PROTOBUF)],
            tonic_types::Status { message, ..Default::default() }.encode_to_vec(),
        )
            .into_response(),
        false => (status, axum::Json(json!({"message": message}))).into_response(),
    }
}

pub async fn receive(
    State(hub): State<Arc<Hub>>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let signal = Signal::ALL
        .into_iter()
        .find(|signal| uri.path().ends_with(signal.name()))
        .unwrap_or(Signal::Logs);
    match take(hub, signal, &headers, body).await {
        Ok(true) => ([(header::CONTENT_TYPE, JSON)], "{}").into_response(),
        Ok(false) => ([(header::CONTENT_TYPE, PROTOBUF)], "").into_response(),
        Err(failure) => refusal(&headers, failure),
    }
}

/// Says whether the request was JSON.
async fn take(
    hub: Arc<Hub>,
    signal: Signal,
    headers: &HeaderMap,
    body: Body,
) -> Result<bool, Failure> {
    let (kind, encoding) =
        (word(headers, header::CONTENT_TYPE), word(headers, header::CONTENT_ENCODING));
    let unfit = match (kind.as_str(), encoding.as_str()) {
        _ if headers.get(SENDER_HEADER).is_some_and(|sender| *sender == hub.instance_id) => {
            Some(Failure(StatusCode::LOOP_DETECTED, "hooktel does not export to itself".to_owned()))
        }
        (JSON | PROTOBUF, "" | "identity" | "gzip") => None,
        _ => Some(Failure(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("send {PROTOBUF} or {JSON}, plain or with gzip"),
        )),
    };
    if let Some(failure) = unfit {
        discard(body).await;
        return Err(failure);
    }
    let received = hub.bodies.receive(headers, body, MAX_BODY).await?;
    let is_json = kind == JSON;
    let (decoding_hub, storing_hub) = (hub.clone(), hub.clone());
    let decode = move |bytes: Vec<u8>| {
        let hub = decoding_hub;
        let plain = if encoding == "gzip" { receive::inflate(&bytes)? } else { bytes };
        let batch = receive::decode(signal, &plain, is_json)?;
        let config = hub.config.borrow().clone();
        let digest = *blake3::hash(&plain).as_bytes();
        let delivery = hub.gateway.apply(batch, digest, &config, &hub.instance_id);
        Ok(Decoded { value: delivery, plain_size: plain.len() })
    };
    let store = move |delivery| storing_hub.intake.native(delivery);
    let committed = hub.bodies.process(received, decode, store).await?;
    committed.map(|()| is_json).map_err(|_| hub.store_failure())
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        match fault {
            Fault::Malformed(cause) => Failure::bad_request(cause),
            Fault::TooLarge(cause) => Failure(StatusCode::PAYLOAD_TOO_LARGE, cause.to_owned()),
        }
    }
}
