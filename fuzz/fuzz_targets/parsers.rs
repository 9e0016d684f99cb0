//! One target for every parser, so that it is built once. `HOOKTEL_FUZZ` picks the parser.

#![no_main]

use std::sync::LazyLock;

use hooktel::fuzzing;

static PARSER: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("HOOKTEL_FUZZ").as_deref() {
        Ok("shell") => fuzzing::shell,
        Ok("redaction") => fuzzing::redaction,
        Ok("payloads") => fuzzing::payloads,
        Ok("transcripts") => fuzzing::transcripts,
        Ok("databases") => fuzzing::databases,
        Ok("otlp") => fuzzing::otlp,
        _ => panic!("set HOOKTEL_FUZZ to shell, redaction, payloads, transcripts, databases or otlp"),
    });

/// The shell tokenizer panics on some broken input, which hooktel catches. Any other panic is a finding.
fn let_the_tokenizer_unwind() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|place| place.file().contains("brush-parser")) {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: let_the_tokenizer_unwind(), |bytes: &[u8]| PARSER(bytes));
