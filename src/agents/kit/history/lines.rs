//! Reads a file's lines within a limit, and finds the rows that are whole in a damaged one.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use memchr::memmem;

use super::Trouble;
use crate::enrich::json;
use crate::system::platform;

/// A longer row is passed over, in any format.
pub const MAX_ROW: usize = 16 << 20;
const BUFFER: usize = 64 << 10;
/// Each false start can take a pass over its line.
const MAX_FALSE_STARTS: usize = 128;

pub struct Lines {
    reader: BufReader<Box<dyn Read>>,
    bytes: Vec<u8>,
}

pub struct Line<'a> {
    /// How much of the file it takes.
    pub length: usize,
    pub bytes: Result<&'a [u8], Trouble>,
    /// A crash has left zeros in the place of what stood before it.
    follows_zeros: bool,
}

impl Line<'_> {
    /// Its bytes, unless something is already known to be wrong with it.
    pub fn sound_bytes(&self) -> Option<&[u8]> {
        self.bytes.ok().filter(|_| !self.follows_zeros)
    }

    /// Its rows that are whole, and what has kept any other from being read.
    pub fn rows<Row>(
        &self,
        is_first: bool,
        parse: impl Fn(&[u8]) -> Option<Row>,
    ) -> (Vec<Row>, Option<Trouble>) {
        let bytes = match self.bytes {
            Ok(bytes) => bytes,
            Err(trouble) => return (Vec::new(), Some(trouble)),
        };
        let trouble = |has_lost_some: bool| {
            (has_lost_some || self.follows_zeros).then_some(Trouble::UnreadableRow)
        };
        if let Some(row) = parse(bytes) {
            return (vec![row], trouble(false));
        }
        let salvage = Salvage::of(bytes);
        let mut rows = Vec::from_iter(salvage.rows.iter().filter_map(|row| parse(row)));
        let has_lost_some = salvage.has_lost_some || rows.len() < salvage.rows.len();
        // A file's first row says whose the others are, so even a part of it is of use.
        if is_first && let Some(start) = json::whole_members(salvage.before_rows) {
            rows.splice(..0, parse(&start));
        }
        (rows, trouble(has_lost_some))
    }
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "zst")
}

/// What a file holds, whether or not it is compressed.
pub fn plain_bytes(file: impl Read + 'static, path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if is_compressed(path) { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) })
}

impl Lines {
    pub fn open(path: &Path) -> io::Result<Lines> {
        Lines::of(platform::open_regular(path)?, path)
    }

    pub(super) fn of(file: impl Read + 'static, path: &Path) -> io::Result<Lines> {
        let reader = BufReader::with_capacity(BUFFER, plain_bytes(file, path)?);
        Ok(Lines { reader, bytes: Vec::new() })
    }

    /// The last line may lack its newline.
    pub fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        let zeros = self.skip_zeros()?;
        self.bytes.clear();
        let read = (&mut self.reader).take(MAX_ROW as u64).read_until(b'\n', &mut self.bytes)?;
        let mut line =
            Line { length: zeros + read, bytes: Ok(&self.bytes), follows_zeros: zeros > 0 };
        if read == MAX_ROW && !self.bytes.ends_with(b"\n") {
            line.length += self.reader.skip_until(b'\n')?;
            line.bytes = Err(Trouble::OversizeRow);
        }
        Ok((line.length > 0).then_some(line))
    }

    fn skip_zeros(&mut self) -> io::Result<usize> {
        let mut skipped = 0;
        loop {
            let zeros = self.reader.fill_buf()?.iter().take_while(|byte| **byte == 0).count();
            if zeros == 0 {
                return Ok(skipped);
            }
            self.reader.consume(zeros);
            skipped += zeros;
        }
    }
}

/// What can be had from a line that is not one whole row.
#[derive(Default)]
struct Salvage<'a> {
    before_rows: &'a [u8],
    rows: Vec<&'a [u8]>,
    /// The line has more than those rows.
    has_lost_some: bool,
}

impl Salvage<'_> {
    /// An agent that is killed as it writes leaves a cut row, and puts its next one right after it.
    /// What is nested in the cut row is followed by a comma or a bracket, and a row is not.
    fn of(line: &[u8]) -> Salvage<'_> {
        let mut salvage = Salvage::default();
        let (mut from, mut false_starts, mut first_row) = (0, 0, line.len());
        while let Some(start) = memmem::find(&line[from..], b"{\"").map(|found| from + found)
            && false_starts < MAX_FALSE_STARTS
        {
            let Some(length) = json::length_of_value(&line[start..]) else {
                (from, false_starts) = (start + 1, false_starts + 1);
                continue;
            };
            from = start + length;
            if matches!(line[from..].trim_ascii_start().first(), None | Some(b'{' | 0)) {
                first_row = first_row.min(start);
                salvage.rows.push(&line[start..from]);
            }
        }
        let kept: usize = salvage.rows.iter().map(|row| row.len()).sum();
        salvage.has_lost_some = kept < line.trim_ascii().len();
        salvage.before_rows = &line[..first_row];
        salvage
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_row_is_found_wherever_the_one_before_it_was_cut() {
        let row = r#"{"type":"a","data":{"text":"{\"x\": \\","list":[{"n":1},{"n":2}]},"id":7}"#;
        for length in 0..=row.len() {
            for between in ["", "\0\0"] {
                let line = format!("{}{between}{row}\n", &row[..length]);
                let salvage = Salvage::of(line.as_bytes());
                assert_eq!(salvage.rows.last(), Some(&row.as_bytes()), "{line}");
            }
        }
        let two = row.repeat(2);
        let salvage = Salvage::of(two.as_bytes());
        assert_eq!((salvage.rows.len(), salvage.has_lost_some), (2, false));
    }
}
