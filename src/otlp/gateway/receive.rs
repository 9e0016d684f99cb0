//! Turns an OTLP/HTTP request's body into a batch, within limits.

use std::io::Read;

use prost::encoding::{WireType, decode_key, decode_varint};
use serde_json::Value;

use crate::otlp::Batch;
use crate::system::config::Signal;

/// Counted after decompression.
pub const MAX_BODY: usize = 16 << 20;
/// A decoded item costs hundreds of bytes however short it was on the wire, so their number is
/// bounded too.
const MAX_ITEMS: usize = 100_000;
const MAX_DECODED_BYTES: usize = 96 << 20;
const MAX_JSON_OBJECTS: usize = 500_000;
const MAX_JSON_VALUES: usize = 1_000_000;
/// In protobuf, a request holds resources, which hold scopes, which hold the items.
const ITEM_DEPTH: usize = 3;

/// How much a protobuf request would decode to.
struct Census {
    signal: Signal,
    items: usize,
    decoded_bytes: usize,
}

impl Census {
    /// Adds a nested part, at the most memory that one at its depth can take. False once over a
    /// limit.
    fn add(&mut self, depth: usize, length: usize) -> bool {
        self.items += usize::from(depth <= ITEM_DEPTH);
        self.decoded_bytes += match (self.signal, depth) {
            (_, ..=ITEM_DEPTH) => 300,
            // A data point, which is copied to be added to its total.
            (Signal::Metrics, 5) => 1000,
            // A span's link or a point's exemplar.
            (Signal::Traces, 4) | (Signal::Metrics, 6) => 200,
            // The counts of an exponential histogram, each of which can be one byte on the wire.
            (Signal::Metrics, 7) => 64 + 8 * length,
            _ => 64,
        };
        // The thousand allows for the resources and scopes around the items.
        self.items <= MAX_ITEMS + 1000 && self.decoded_bytes <= MAX_DECODED_BYTES
    }
}

/// An attribute is two small objects, and a log record with its body two large ones.
fn is_too_much_json(body: &[u8]) -> bool {
    let count = |mark| memchr::memchr_iter(mark, body).count();
    let objects = count(b'{');
    let attributes = memchr::memmem::find_iter(body, b"\"key\"").count();
    let large_objects = objects.saturating_sub(2 * attributes);
    objects > MAX_JSON_OBJECTS
        || large_objects > 2 * (MAX_ITEMS + 1000)
        || count(b',').max(count(b'[')) > MAX_JSON_VALUES
}

pub enum Fault {
    Malformed(String),
    TooLarge(&'static str),
}

pub fn inflate(body: &[u8]) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    let read =
        flate2::read::MultiGzDecoder::new(body).take(MAX_BODY as u64 + 1).read_to_end(&mut plain);
    read.map_err(|error| Fault::Malformed(format!("the body is not gzip: {error}")))?;
    if plain.len() > MAX_BODY {
        Err(Fault::TooLarge("the body is over 16 MiB once decompressed"))
    } else {
        Ok(plain)
    }
}

pub fn decode(signal: Signal, body: &[u8], is_json: bool) -> Result<Batch, Fault> {
    let too_many = Err(Fault::TooLarge(
        "the request has over 100,000 items, or too many attributes; send smaller batches",
    ));
    if !is_json {
        let mut census = Census { signal, items: 0, decoded_bytes: 0 };
        if body.len() > MAX_ITEMS && !count_parts(body, 1, &mut census) {
            return too_many;
        }
        return Batch::decode(signal, body).map_err(|error| Fault::Malformed(error.to_string()));
    }
    if is_too_much_json(body) {
        return too_many;
    }
    // The parser's own messages quote values.
    let fault =
        |_| Fault::Malformed(format!("the body is not an OTLP/JSON {} request", signal.name()));
    Batch::from_json(signal, body).or_else(|_| {
        let parsed = crate::enrich::json::parse::<Value>(body, false).map_err(Fault::Malformed)?;
        if parsed.cut {
            return Err(Fault::Malformed(
                "the body is nested too deeply, or too large to be mended".to_owned(),
            ));
        }
        let mut value = parsed.value;
        tidy(&mut value);
        Batch::from_json(signal, value.to_string().as_bytes()).map_err(fault)
    })
}

/// Counts the items and all nested parts, reading whatever parses as a message as one. False once
/// over a limit.
fn count_parts(mut message: &[u8], depth: usize, census: &mut Census) -> bool {
    while let Ok((_, wire_type)) = decode_key(&mut message) {
        let length = match (wire_type, decode_varint(&mut { message })) {
            (WireType::SixtyFourBit, _) => 8,
            (WireType::ThirtyTwoBit, _) => 4,
            (WireType::Varint | WireType::LengthDelimited, Ok(number)) => {
                let _ = decode_varint(&mut message);
                if wire_type == WireType::Varint { 0 } else { number as usize }
            }
            _ => break,
        };
        let Some((part, rest)) = message.split_at_checked(length) else { break };
        message = rest;
        if wire_type != WireType::LengthDelimited {
            continue;
        }
        if !census.add(depth, length) || depth < 12 && !count_parts(part, depth + 1, census) {
            return false;
        }
    }
    true
}

/// Mends forms that senders use and `opentelemetry-proto` does not read: absent defaults, nulls and
/// enum names.
fn tidy(value: &mut Value) {
    const ENUMS: [(&str, &str); 4] = [
        ("SPAN_KIND_", "UNSPECIFIED INTERNAL SERVER CLIENT PRODUCER CONSUMER"),
        ("STATUS_CODE_", "UNSET OK ERROR"),
        ("AGGREGATION_TEMPORALITY_", "UNSPECIFIED DELTA CUMULATIVE"),
        (
            "SEVERITY_NUMBER_",
            "UNSPECIFIED TRACE _ _ _ DEBUG _ _ _ INFO _ _ _ WARN _ _ _ ERROR _ _ _ FATAL",
        ),
    ];
    match value {
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Object(object) => {
            object.retain(|key, member| {
                !(member.is_null() || key == "doubleValue" && member.is_string())
            });
            for (key, member) in object {
                match (key.as_str(), &mut *member) {
                    ("arrayValue" | "kvlistValue", Value::Object(list)) => {
                        _ = list.entry("values").or_insert(Value::Array(Vec::new()))
                    }
                    ("attributes", Value::Array(attributes)) => {
                        attributes.retain(|attribute| attribute["key"].is_string())
                    }
                    (
                        "kind" | "code" | "aggregationTemporality" | "severityNumber",
                        Value::String(name),
                    ) => {
                        let number = ENUMS.iter().find_map(|(prefix, names)| {
                            names
                                .split(' ')
                                .position(|known| name.strip_prefix(prefix) == Some(known))
                        });
                        *member = number.unwrap_or(0).into();
                    }
                    _ => {}
                }
                tidy(member);
            }
        }
        _ => {}
    }
}
