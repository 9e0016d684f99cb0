//! One target for every parser, so that it is built once. `HOOKTEL_FUZZ` picks the parser.

#![no_main]

use std::sync::LazyLock;

use hooktel::fuzzing;

static PARSER: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("HOOKTEL_FUZZ").as_deref() {
    Ok("shell") => fuzzing::shell,
    Ok("redaction") => fuzzing::redaction,
    Ok("payloads") => fuzzing::payloads,
    Ok("transcripts") => fuzzing::transcripts,
    Ok("otlp") => fuzzing::otlp,
    _ => panic!("set HOOKTEL_FUZZ to shell, redaction, payloads, transcripts or otlp"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| PARSER(bytes));
