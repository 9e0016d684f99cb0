//! Copies a payload from standard input, which an agent may leave open after writing it.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use super::{KEPT_END, MAX_PAYLOAD};
use crate::platform;

/// How long standard input may stay open after a whole payload. Leaving at once could break the
/// pipe under an agent that has yet to write a last line break.
const PATIENCE: Duration = Duration::from_millis(50);
/// How long a busy agent may take to write a payload. Some hooks are allowed three seconds.
const LONGEST_READ: Duration = Duration::from_secs(2);

/// Copies until the input ends, or takes too long. Of an oversize payload it keeps the two ends.
pub fn copy(file: &mut BufWriter<File>) -> io::Result<u64> {
    let mut input = Input::new();
    let mut progress = JsonProgress::default();
    let mut copied = 0;
    // An agent nearly always closes the input, so the payload is scanned only once that stalls.
    let mut unscanned = 0;
    while copied <= MAX_PAYLOAD + KEPT_END {
        match input.next() {
            Next::Bytes(chunk) => {
                file.write_all(chunk)?;
                copied += chunk.len();
                unscanned += chunk.len();
            }
            Next::Silence => {
                progress.advance_over_end_of(file, std::mem::take(&mut unscanned))?;
                if progress.is_complete() {
                    return Ok(copied as u64);
                }
            }
            Next::End => return Ok(copied as u64),
        }
    }
    progress.advance_over_end_of(file, unscanned)?;
    let tail = last_of(input, progress);
    file.write_all(&tail)?;
    Ok((copied + tail.len()) as u64)
}

/// Reads a payload that cannot be kept, since an agent that cannot finish writing sees a broken pipe.
pub fn discard() {
    last_of(Input::new(), JsonProgress::default());
}

/// Reads the rest of a payload, and gives its end.
fn last_of(mut input: Input, mut progress: JsonProgress) -> Vec<u8> {
    let mut tail = Vec::new();
    loop {
        match input.next() {
            Next::Bytes(chunk) => {
                progress.advance(chunk);
                tail.drain(..tail.len().saturating_sub(KEPT_END));
                tail.extend_from_slice(chunk);
            }
            Next::Silence if !progress.is_complete() => {}
            Next::Silence | Next::End => return tail,
        }
    }
}

struct Input {
    started: Instant,
    buffer: Vec<u8>,
    was_filled: bool,
}

enum Next<'a> {
    Bytes(&'a [u8]),
    Silence,
    /// The input has ended, has failed, or has taken too long.
    End,
}

impl Input {
    fn new() -> Input {
        Input { started: Instant::now(), buffer: vec![0; 8 << 10], was_filled: false }
    }

    fn next(&mut self) -> Next<'_> {
        if self.started.elapsed() >= LONGEST_READ {
            return Next::End;
        }
        if self.was_filled {
            self.buffer.resize(KEPT_END, 0);
        }
        match platform::read_stdin(&mut self.buffer, PATIENCE) {
            Ok(Some(length @ 1..)) => {
                self.was_filled = length == self.buffer.len();
                Next::Bytes(&self.buffer[..length])
            }
            Ok(None) => Next::Silence,
            Ok(Some(0)) | Err(_) => Next::End,
        }
    }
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

    /// Reads back the last bytes that were written to a file.
    fn advance_over_end_of(&mut self, file: &mut BufWriter<File>, length: usize) -> io::Result<()> {
        file.seek(SeekFrom::End(-(length as i64)))?;
        let mut written = Vec::with_capacity(length);
        file.get_mut().read_to_end(&mut written)?;
        self.advance(&written);
        Ok(())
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
