//! Copies a payload from standard input, which an agent may leave open after writing it.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::time::{Duration, Instant};

use super::{JsonProgress, KEPT_END, MAX_PAYLOAD};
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
        Stdin::read_start_within(limit, LONGEST_READ)
    }

    /// The same for a reader that can spare only so long for all of the payload.
    pub fn read_start_within(limit: usize, longest: Duration) -> Stdin {
        let mut stdin = Stdin {
            input: Input::until(Instant::now() + longest),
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

    /// Reads back the last bytes that were written to a file.
    fn scan_end_of(&mut self, file: &mut BufWriter<File>) -> io::Result<()> {
        let unscanned = std::mem::take(&mut self.unscanned);
        file.seek(SeekFrom::End(-(unscanned as i64)))?;
        let mut written = Vec::with_capacity(unscanned);
        file.get_mut().read_to_end(&mut written)?;
        self.progress.advance(&written);
        Ok(())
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
                    self.scan_end_of(file)?;
                    if self.progress.is_complete() {
                        return Ok(copied as u64);
                    }
                }
                Next::End => return Ok(copied as u64),
            }
        }
        self.scan_end_of(file)?;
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
    deadline: Instant,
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
    fn until(deadline: Instant) -> Input {
        Input { deadline, buffer: vec![0; 8 << 10], was_filled: false }
    }

    fn next(&mut self) -> Next<'_> {
        if Instant::now() >= self.deadline {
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
