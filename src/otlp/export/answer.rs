//! Says what a backend's reply means for the batch that was sent. A reply that is not understood
//! keeps the batch.

use std::time::{Duration, SystemTime};

use prost::Message;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use serde_json::Value;
use tonic::Code;
use tonic_types::StatusExt;

use crate::enrich::json::Lenient;
use crate::otlp::wire::{ExportResponse, PartialSuccess};
use crate::system::config::Signal;

/// Loki stores the rest of a request that it refuses for one of these reasons.
const PARTIAL_REFUSALS: &[&str] = &[
    "too far behind",
    "timestamp too",
    "entry size",
    "structured metadata",
    "total ignored",
    "out of order",
    "missing required labels",
];

/// Loki refuses a request with these words before it has stored any of it.
const OVER_TENANTS_RATE: &str = "ingestion rate limit exceeded";

/// Loki refuses every entry with these words until its operator changes a setting.
const METADATA_IS_OFF: &str = "includes structured metadata, but this feature is disallowed";
const ALLOW_METADATA: &str = "in Loki, set limits_config.allow_structured_metadata: true, which \
    needs schema v13 and tsdb; the backlog is kept";

pub const CHECK_CREDENTIALS: &str = "check the token in the exporter's headers and its scopes; a multi-tenant Loki also needs X-Scope-OrgID";
pub const CHECK_NETWORK: &str =
    "check that the backend runs and that the exporter's endpoint, proxy and ca_file are right";

const OWN_GATEWAY: &str =
    "the endpoint leads back to hooktel's own gateway; point it at the backend";
const CHECK_LINK: &str = "smaller batches are being tried; check that the backend runs and that the \
    endpoint and proxy are right, or raise the exporter's timeout";

#[derive(Debug, PartialEq)]
pub enum Fate {
    Delivered,
    /// Final, in part or whole.
    Refused(Share),
    /// Accepted, with words that speak of a refusal and a count that does not.
    Doubtful,
    TooLarge,
    /// No answer came in time. The batch stays, and is sent again in smaller parts.
    TimedOut,
    /// The batch stays, and is sent again.
    Retry {
        after: Option<Duration>,
    },
}

/// How much of a request was refused.
#[derive(Debug, PartialEq)]
pub enum Share {
    All,
    Items(i64),
    Unknown,
}

#[derive(Debug)]
pub struct Answer {
    pub fate: Fate,
    pub message: String,
    pub fix: Option<&'static str>,
}

impl Answer {
    pub fn unreachable(message: String) -> Answer {
        Answer { fate: Fate::Retry { after: None }, message, fix: Some(CHECK_NETWORK) }
    }

    pub fn timed_out(message: String) -> Answer {
        Answer { fate: Fate::TimedOut, message, fix: Some(CHECK_LINK) }
    }

    /// Whether a reply's message is that of Loki, which stores before it answers. A collector
    /// answers 200, and may still hold the data in its queue.
    pub fn is_lokis_success(message: &str) -> bool {
        message == "HTTP 204"
    }

    /// Whether the batch has to be sent again, though the backend may have stored some of it.
    pub fn leaves_doubt(&self) -> bool {
        match self.fate {
            Fate::Delivered | Fate::Refused(_) | Fate::Doubtful => false,
            Fate::TooLarge | Fate::TimedOut => true,
            Fate::Retry { .. } => !self.message.to_lowercase().contains(OVER_TENANTS_RATE),
        }
    }

    pub fn accepted(signal: Signal, status: &str, partial: Option<PartialSuccess>) -> Answer {
        let PartialSuccess { rejected, error_message } = partial.unwrap_or_default();
        let fate = if rejected > 0 {
            Fate::Refused(Share::Items(rejected))
        } else if signal == Signal::Metrics && !error_message.trim().is_empty() {
            // By the specification this is only a warning, but Mimir words some refusals so.
            Fate::Doubtful
        } else {
            Fate::Delivered
        };
        let count = if rejected > 0 { format!(", but {rejected} rejected") } else { String::new() };
        Answer {
            fate,
            fix: refusal_fix(&error_message),
            message: joined(&format!("{status}{count}"), &error_message),
        }
    }

    fn refused(message: String) -> Answer {
        if message.contains(METADATA_IS_OFF) {
            return Answer {
                fate: Fate::Retry { after: None },
                message,
                fix: Some(ALLOW_METADATA),
            };
        }
        let counted = message
            .split_once("total ignored: ")
            .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        let partly = PARTIAL_REFUSALS.iter().any(|reason| message.to_lowercase().contains(reason));
        let share = match counted {
            _ if !partly => Share::All,
            Some(items) => Share::Items(items),
            None => Share::Unknown,
        };
        Answer { fate: Fate::Refused(share), fix: refusal_fix(&message), message }
    }

    pub fn from_http(
        signal: Signal,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Answer {
        let json = serde_json::from_slice::<Value>(body).ok();
        let is_page =
            headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"))
                && body.trim_ascii().starts_with(b"<");
        let code = format!("HTTP {}", status.as_u16());
        if matches!(status.as_u16(), 200..=204) && !is_page {
            let partial = json
                .as_ref()
                .map(partial_success)
                .or_else(|| ExportResponse::decode(body).ok()?.partial_success);
            return Answer::accepted(signal, &code, partial);
        }
        // Loki's errors are a binary Status whatever their content type says.
        let binary = tonic_types::Status::decode(body)
            .ok()
            .map(|status| status.message)
            .filter(|words| !words.is_empty());
        let words =
            json.as_ref().and_then(|json| json.text("message").map(str::to_owned)).or(binary);
        let message =
            joined(&code, &words.unwrap_or_else(|| String::from_utf8_lossy(body).into_owned()));
        let fix = match status.as_u16() {
            413 => return Answer { fate: Fate::TooLarge, message, fix: None },
            _ if message.contains("larger than max") => {
                return Answer { fate: Fate::TooLarge, message, fix: None };
            }
            408 | 504 if !headers.contains_key(RETRY_AFTER) => return Answer::timed_out(message),
            400 | 422 => return Answer::refused(message),
            401 | 403 => CHECK_CREDENTIALS,
            404 | 405 if signal != Signal::Logs => {
                "this backend may take logs only, as a bare Loki does: set signals = [\"logs\"]"
            }
            200..=204 | 300..=399 | 404 | 405 => {
                "check the endpoint's path: /v1/logs is appended to it, and for Loki it ends in /otlp"
            }
            260 => "the operator has blocked ingestion for this tenant; the backlog is kept",
            407 => "check the user and password in the exporter's proxy",
            415 => "try another protocol, or gzip = false",
            429 => "the backend is throttling; the backlog is kept",
            508 => OWN_GATEWAY,
            _ => "the backend is failing; the backlog is kept and retried",
        };
        Answer { fate: Fate::Retry { after: retry_after(headers) }, message, fix: Some(fix) }
    }

    pub fn from_grpc(status: &tonic::Status) -> Answer {
        let message = joined(&format!("gRPC {:?}", status.code()), status.message());
        let after = status.get_details_retry_info().and_then(|info| info.retry_delay);
        let fix = match status.code() {
            Code::ResourceExhausted | Code::OutOfRange
                if after.is_none() && message.contains("large") =>
            {
                return Answer { fate: Fate::TooLarge, message, fix: None };
            }
            Code::DeadlineExceeded if after.is_none() => return Answer::timed_out(message),
            Code::InvalidArgument => return Answer::refused(message),
            Code::Unauthenticated | Code::PermissionDenied => CHECK_CREDENTIALS,
            Code::FailedPrecondition if message.contains("export to itself") => OWN_GATEWAY,
            Code::Unimplemented => {
                "check that the endpoint speaks OTLP over gRPC and takes this signal"
            }
            _ => CHECK_NETWORK,
        };
        Answer { fate: Fate::Retry { after }, message, fix: Some(fix) }
    }
}

fn joined(status: &str, words: &str) -> String {
    if words.trim().is_empty() { status.to_owned() } else { format!("{status}: {}", words.trim()) }
}

fn refusal_fix(words: &str) -> Option<&'static str> {
    match words {
        _ if words.contains("too new") || words.contains("too old") => {
            Some("check this machine's clock; Loki also refuses a backlog over a week old")
        }
        _ if words.contains("too far behind") => Some(
            "another machine may share this stream, or this machine's clock went back; Loki's \
                 shard_streams.time_sharding_enabled lets older entries in",
        ),
        _ => None,
    }
}

fn partial_success(reply: &Value) -> PartialSuccess {
    let partial = reply.get("partialSuccess").unwrap_or(&reply["partial_success"]);
    let rejected = partial
        .as_object()
        .and_then(|members| partial.int(members.keys().find(|key| key.starts_with("rejected"))?));
    let words = partial.text("errorMessage").or(partial.text("error_message"));
    PartialSuccess {
        rejected: rejected.unwrap_or(0),
        error_message: words.unwrap_or_default().to_owned(),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    value
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok())
}
