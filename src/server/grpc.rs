//! Does gRPC's framing for the gateway's one kind of call, which has one request and one empty
//! reply.
//!
//! tonic's servers are not used, because they decode a message before its size in memory is known.

use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Full};
use tonic::{Code, Status};

use super::Failure;
use crate::system::config::Signal;

pub const CONTENT_TYPE: &str = "application/grpc";
pub const ENCODING: &str = "grpc-encoding";
/// A flag that says whether the message is compressed, and then the message's length.
const PREFIX_BYTES: usize = 5;

pub fn path_of(signal: Signal) -> &'static str {
    match signal {
        Signal::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
        Signal::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        Signal::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    }
}

/// Takes the prefix off a request's body, and says whether the message that is left is compressed.
pub fn unframe(body: &mut Vec<u8>) -> Result<bool, Failure> {
    let malformed = || Failure::bad_request("the body is not one gRPC message");
    let (&[flag, length @ ..], message) =
        body.split_first_chunk::<PREFIX_BYTES>().ok_or_else(malformed)?;
    if flag > 1 || u32::from_be_bytes(length) as usize != message.len() {
        return Err(malformed());
    }
    body.drain(..PREFIX_BYTES);
    Ok(flag == 1)
}

pub fn success() -> Response {
    let mut trailers = HeaderMap::new();
    trailers.insert(Status::GRPC_STATUS, HeaderValue::from(Code::Ok as i32));
    let empty_message = Full::new(Bytes::from_static(&[0; PREFIX_BYTES]));
    let body = empty_message.with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], Body::new(body)).into_response()
}

/// A sender retries after `Unavailable`, and after none of the others.
pub fn refusal(Failure(status, message): Failure) -> Response {
    let code = match status {
        StatusCode::BAD_REQUEST => Code::InvalidArgument,
        StatusCode::UNAUTHORIZED => Code::Unauthenticated,
        StatusCode::FORBIDDEN => Code::PermissionDenied,
        StatusCode::PAYLOAD_TOO_LARGE => Code::ResourceExhausted,
        StatusCode::UNSUPPORTED_MEDIA_TYPE => Code::Unimplemented,
        StatusCode::LOOP_DETECTED => Code::FailedPrecondition,
        StatusCode::REQUEST_TIMEOUT | StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
        _ => Code::Internal,
    };
    // gRPC has one code for a message that is too large and for a quota, so words tell them apart.
    let message = match code {
        Code::ResourceExhausted => format!("the message is too large: {message}"),
        _ => message,
    };
    let mut response: Response = Status::new(code, message).into_http();
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip"));
    response
}
