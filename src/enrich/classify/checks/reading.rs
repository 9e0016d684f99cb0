//! Reads what a command's output says of its checks.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::signs::{Sign, signs_in};
use crate::enrich::redact;
use crate::enrich::shell::checks::Echo;

/// Of a longer output, only this much of each end is read.
const MAX_END: usize = 64 << 10;
const MAX_LINE: usize = 400;

/// What a command has printed, as far as its agent has kept that.
#[derive(Clone, Copy)]
pub enum Printed<'a> {
    All(&'a str),
    /// Its end may be missing, or any other part.
    Part(&'a str),
}

impl<'a> Printed<'a> {
    pub fn text(self) -> &'a str {
        let (Printed::All(text) | Printed::Part(text)) = self;
        text
    }

    /// An agent notes a cut on the first lines or the last. One in the middle leaves the end.
    fn has_end(self) -> bool {
        static CUT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^[ .…<(\[]*(?:[0-9]+ [a-z]+ truncated|[Oo]utput .{0,12}truncated)")
                .expect("a fixed pattern")
        });
        let Printed::All(text) = self else { return false };
        let lines = || text.lines().filter(|line| !line.trim().is_empty());
        let starts_as_preview = lines().take(2).any(|line| line.starts_with("Output too large"));
        !starts_as_preview && !lines().rev().take(3).any(|line| CUT.is_match(line))
    }
}

/// The lines near the ends of an output, without their colours.
pub fn plain_lines(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let start_end = if text.len() > 2 * MAX_END { text.floor_char_boundary(MAX_END) } else { 0 };
    let end_start = if start_end > 0 { text.ceil_char_boundary(text.len() - MAX_END) } else { 0 };
    let lines = [&text[..start_end], &text[end_start..]].into_iter().flat_map(str::lines);
    // A progress bar redraws its line after a carriage return.
    let shown = lines.map(|line| line.trim_end().rsplit('\r').next().unwrap_or(line));
    shown.map(|line| redact::printable(&line[..line.floor_char_boundary(MAX_LINE)]))
}

pub struct Reading {
    pub has_end: bool,
    pub lines: usize,
    signs: Vec<Sign>,
    /// The lines that the command printed itself, each with its last number.
    pub echoed: Vec<(Echo, Option<u32>)>,
    /// It holds nothing but banners and echoes.
    pub is_blank: bool,
    /// How many lines follow the last that speaks of a failure.
    pub lines_after_failure: Option<usize>,
}

fn last_number(line: &str) -> Option<u32> {
    line.rsplit(|it: char| !it.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

impl Reading {
    pub fn of(printed: Printed, echoes: &[Echo]) -> Reading {
        let mut reading = Reading {
            has_end: printed.has_end(),
            lines: printed.text().lines().count(),
            signs: Vec::new(),
            echoed: Vec::new(),
            is_blank: true,
            lines_after_failure: None,
        };
        for line in plain_lines(printed.text()) {
            match line.trim() {
                "" => {}
                line => reading.take(line, echoes),
            }
        }
        reading
    }

    fn take(&mut self, line: &str, echoes: &[Echo]) {
        if !echoes.is_empty() && echoes.contains(&Echo::of_line(line)) {
            return self.echoed.push((Echo::of_line(line), last_number(line)));
        }
        let signs = Vec::from_iter(signs_in(line));
        if signs.contains(&Sign::Banner) && !signs.contains(&Sign::Failed) {
            return;
        }
        self.is_blank = false;
        self.lines_after_failure = match self.lines_after_failure {
            _ if signs.contains(&Sign::FailureWord) && !signs.contains(&Sign::NoFailure) => Some(0),
            count => count.map(|count| count + 1),
        };
        // A clean summary can count its errors too, or start with a cross.
        let is_clean = signs.iter().any(|sign| matches!(sign, Sign::Passed(_)));
        for sign in signs {
            if !(self.has(sign) || is_clean && matches!(sign, Sign::Doubt | Sign::Finding(_))) {
                self.signs.push(sign);
            }
        }
    }

    pub fn has(&self, sign: Sign) -> bool {
        self.signs.contains(&sign)
    }

    pub fn signs(&self) -> impl Iterator<Item = Sign> {
        self.signs.iter().copied()
    }
}
