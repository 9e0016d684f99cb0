//! Copies a payload from standard input, which an agent may leave open after writing it.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use super::{KEPT_END, MAX_PAYLOAD};
use crate::system::platform;

/// How long standard input may stay open after a whole payload. Leaving at once could break the
/// pipe under an agent that has yet to write a last line break.
const PATIENCE: Duration = Duration::from_millis(50);
/// How long a busy agent may take to write a payload. Some hooks are allowed three seconds.
const LONGEST_READ: Duration = Duration::from_secs(2);

/// A payload on standard input, as far as it has been read.
pub struct Stdin {
    input: Input,
    progress: JsonProgress,
    pub start: Vec<u8>,
    /// An agent nearly always closes the input, so the payload is scanned only once that stalls.
    unscanned: usize,
    /// The input has ended, or has taken too long, so `start` is all that there is.
    pub is_whole: bool,
}

impl Stdin {
    /// Reads until the payload ends, or has more than `limit` bytes.
    pub fn read_start(limit: usize) -> Stdin {
        let mut stdin = Stdin {
            input: Input::new(),
            progress: JsonProgress::default(),
            start: Vec::new(),
            unscanned: 0,
            is_whole: false,
        };
        while !stdin.is_whole && stdin.start.len() <= limit {
            match stdin.input.next() {
                Next::Bytes(chunk) => {
                    stdin.start.extend_from_slice(chunk);
                    stdin.unscanned += chunk.len();
                }
                Next::Silence => {
                    stdin.scan_start();
                    stdin.is_whole = stdin.progress.is_complete();
                }
                Next::End => stdin.is_whole = true,
            }
        }
        stdin
    }

    fn scan_start(&mut self) {
        let unscanned = std::mem::take(&mut self.unscanned);
        self.progress.advance(&self.start[self.start.len().saturating_sub(unscanned)..]);
    }

    /// Copies all of the payload, and gives its size. Of an oversize one it keeps the two ends.
    pub fn copy(&mut self, file: &mut BufWriter<File>) -> io::Result<u64> {
        file.write_all(&self.start)?;
        let mut copied = self.start.len();
        while copied <= MAX_PAYLOAD + KEPT_END {
            match self.input.next() {
                Next::Bytes(chunk) => {
                    file.write_all(chunk)?;
                    copied += chunk.len();
                    self.unscanned += chunk.len();
                }
                Next::Silence => {
                    self.progress.advance_over_end_of(file, std::mem::take(&mut self.unscanned))?;
                    if self.progress.is_complete() {
                        return Ok(copied as u64);
                    }
                }
                Next::End => return Ok(copied as u64),
            }
        }
        self.progress.advance_over_end_of(file, std::mem::take(&mut self.unscanned))?;
        let tail = self.read_rest();
        file.write_all(&tail)?;
        Ok((copied + tail.len()) as u64)
    }

    /// Reads on in a payload that cannot be kept, since an agent that cannot finish writing sees a
    /// broken pipe.
    pub fn discard(mut self) {
        if !self.is_whole {
            self.scan_start();
            self.read_rest();
        }
    }

    /// Reads the rest of the payload, and gives its end.
    fn read_rest(&mut self) -> Vec<u8> {
        let mut tail = Vec::new();
        loop {
            match self.input.next() {
                Next::Bytes(chunk) => {
                    self.progress.advance(chunk);
                    tail.drain(..tail.len().saturating_sub(KEPT_END));
                    tail.extend_from_slice(chunk);
                }
                Next::Silence if !self.progress.is_complete() => {}
                Next::Silence | Next::End => return tail,
            }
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
