//! Copies a payload from standard input, which an agent may leave open after writing it.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::{KEPT_END, MAX_PAYLOAD};
use crate::platform;

/// How long standard input may stay open after a whole payload. Leaving at once could break the
/// pipe under an agent that has yet to write a last line break.
const PATIENCE: Duration = Duration::from_millis(50);
/// How long a busy agent may take to write a payload. Codex allows some hooks three seconds.
const LONGEST_READ: Duration = Duration::from_secs(2);

/// Copies until the input ends, or takes too long. Of an oversize payload it keeps the two ends.
pub fn copy(file: &mut dyn Write) -> io::Result<u64> {
    let started = Instant::now();
    let mut buffer = vec![0; 8 << 10];
    let mut progress = JsonProgress::default();
    let mut copied = 0;
    let mut tail = Vec::new();
    while started.elapsed() < LONGEST_READ {
        let chunk = match platform::read_stdin(&mut buffer, PATIENCE) {
            Ok(Some(length @ 1..)) => &buffer[..length],
            Ok(None) if !progress.is_complete() => continue,
            _ => break,
        };
        progress.advance(chunk);
        if copied <= MAX_PAYLOAD + KEPT_END {
            file.write_all(chunk)?;
            copied += chunk.len();
        } else {
            tail.drain(..tail.len().saturating_sub(KEPT_END));
            tail.extend_from_slice(chunk);
        }
        if chunk.len() == buffer.len() {
            buffer.resize(KEPT_END, 0);
        }
    }
    file.write_all(&tail)?;
    Ok((copied + tail.len()) as u64)
}

/// Follows brackets and strings from chunk to chunk, to tell when a JSON object has closed.
#[derive(Default)]
struct JsonProgress {
    has_begun: bool,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl JsonProgress {
    fn is_complete(&self) -> bool {
        self.has_begun && self.depth == 0
    }

    fn advance(&mut self, mut chunk: &[u8]) {
        while !self.is_complete() {
            if self.in_string && !self.after_backslash {
                // Most of a large payload is inside strings, so this skips it quickly.
                let plain = memchr::memchr2(b'"', b'\\', chunk).unwrap_or(chunk.len());
                chunk = &chunk[plain..];
            }
            let Some((&byte, rest)) = chunk.split_first() else { return };
            self.take(byte);
            chunk = rest;
        }
    }

    fn take(&mut self, byte: u8) {
        // White space and a byte-order mark may come first. Anything else but a bracket is no
        // payload.
        self.has_begun |= byte.is_ascii_graphic();
        match byte {
            _ if self.after_backslash => self.after_backslash = false,
            b'\\' if self.in_string => self.after_backslash = true,
            b'"' => self.in_string = !self.in_string,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_no_object_is_not_waited_for() {
        let mut progress = JsonProgress::default();
        progress.advance(b" not JSON {");
        assert!(progress.is_complete());
    }

    #[test]
    fn a_payload_of_any_size_is_complete_at_its_last_byte_and_no_sooner() {
        let text = r#"a \"quoted\" } ] \\ "#.repeat(10_000);
        let payload = format!("\u{feff}{{\"a\":{{\"b\":[1]}},\"text\":\"{text}\\\\\"}}");
        let (last, rest) = payload.as_bytes().split_last().unwrap();
        for chunk_size in [1, 7, 64 << 10] {
            let mut progress = JsonProgress::default();
            for chunk in rest.chunks(chunk_size) {
                progress.advance(chunk);
                assert!(!progress.is_complete());
            }
            progress.advance(&[*last, b'\n']);
            assert!(progress.is_complete());
        }
    }
}
