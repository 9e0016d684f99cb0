//! Fits text and tables into a width, and loses no word or number on the way.
//!
//! A table that is too wide first loses its bars, which only repeat a number. Then its text wraps.
//! If that is not enough, the remaining columns follow in a table of their own.

use std::sync::LazyLock;

use comfy_table::{CellAlignment as Align, Table, presets};
use regex::Regex;
use textwrap::core::{Word, display_width};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::enrich::redact::printable;

const GAP: usize = 2;
/// Text is hard to read in less, and this holds any number.
const NARROWEST_TEXT: usize = 16;

pub fn wrap(text: &str, width: usize, lead: &str, indent: &str) -> String {
    let options = Options::new(width.max(display_width(lead) + NARROWEST_TEXT))
        .initial_indent(lead)
        .subsequent_indent(indent)
        .word_separator(WordSeparator::Custom(words))
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(text, options)
}

/// A command in backticks is one word, so that it can be copied. So is a time such as `3m 05s`.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let word = r" *(?:`[^` ][^`]{0,60}`|[0-9][dhm] [0-9]+[hms]|[^ ])+ *";
        Regex::new(word).expect("the pattern is valid")
    });
    Box::new(WORD.find_iter(line).map(|word| Word::from(word.as_str())))
}

#[derive(Clone)]
struct Column {
    align: Align,
    cells: Vec<String>,
    width: usize,
}

impl Column {
    fn new(align: Align, cells: impl Iterator<Item = String>) -> Column {
        let cells = Vec::from_iter(cells);
        let lines = cells.iter().flat_map(|cell| cell.lines());
        Column { align, width: lines.map(display_width).max().unwrap_or(0), cells }
    }

    /// The first cell may be a heading.
    fn has_only_bars(&self) -> bool {
        let is_bar = |cell: &String| cell.chars().all(|it| ('█'..='▏').contains(&it));
        self.cells.iter().skip(1).all(is_bar)
            && self.cells.iter().any(|cell| !cell.is_empty() && is_bar(cell))
    }

    /// Numbers stand on the right, and never wrap.
    fn least_width(&self) -> usize {
        if self.align == Align::Left { self.width.min(NARROWEST_TEXT) } else { self.width }
    }

    fn longest_word(&self) -> usize {
        let words = self.cells.iter().flat_map(|cell| cell.split_whitespace());
        words.map(display_width).max().unwrap_or(0)
    }

    fn cell(&self, row: usize) -> String {
        let cell = &self.cells[row];
        if display_width(cell) > self.width { wrap(cell, self.width, "", "") } else { cell.clone() }
    }
}

fn span(columns: &[Column], width_of: fn(&Column) -> usize) -> usize {
    columns.iter().map(|column| width_of(column) + GAP).sum::<usize>().saturating_sub(GAP)
}

pub fn table(aligns: &[Align], rows: &[Vec<String>], room: usize) -> Vec<String> {
    let column = |place: usize| {
        // What a cell loses on its way out must not count towards its width.
        let cell = |row: &Vec<String>| printable(row.get(place).map_or("", |it| it)).into_owned();
        Column::new(aligns.get(place).copied().unwrap_or(Align::Left), rows.iter().map(cell))
    };
    let mut columns = Vec::from_iter((0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column));
    if span(&columns, |it| it.width) > room {
        columns.retain(|column| !column.has_only_bars());
    }
    let parts = divided(columns, room).into_iter().map(|part| lines_of(&narrowed(part, room)));
    Vec::from_iter(parts).join(&String::new())
}

/// Each part starts with the first column, which names the rows.
fn divided(columns: Vec<Column>, room: usize) -> Vec<Vec<Column>> {
    let mut columns = columns.into_iter();
    let Some(names) = columns.next() else { return Vec::new() };
    let (mut parts, mut part) = (Vec::new(), vec![names.clone()]);
    for column in columns {
        if part.len() > 1 && span(&part, Column::least_width) + GAP + column.least_width() > room {
            parts.push(std::mem::replace(&mut part, vec![names.clone()]));
        }
        part.push(column);
    }
    parts.push(part);
    parts
}

/// The widest text gives way first, and a word such as an id is broken last.
fn narrowed(mut columns: Vec<Column>, room: usize) -> Vec<Column> {
    let longest_words = Vec::from_iter(columns.iter().map(Column::longest_word));
    for _ in room..span(&columns, |it| it.width) {
        let able =
            columns.iter_mut().zip(&longest_words).filter(|(it, _)| it.width > it.least_width());
        let Some((widest, _)) = able.max_by_key(|(it, word)| (it.width > **word, it.width)) else {
            break;
        };
        widest.width -= 1;
    }
    columns
}

fn lines_of(columns: &[Column]) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in 0..columns[0].cells.len() {
        table.add_row(columns.iter().map(|column| column.cell(row)));
    }
    for (drawn, column) in table.column_iter_mut().zip(columns) {
        drawn.set_cell_alignment(column.align);
        drawn.set_padding((0, GAP as u16));
    }
    table.lines().map(|row| row.trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::Align::{Left, Right};
    use super::*;

    fn fitted<const N: usize>(aligns: [Align; N], rows: &[[&str; N]], room: usize) -> Vec<String> {
        let rows = Vec::from_iter(rows.iter().map(|row| row.map(str::to_owned).to_vec()));
        table(&aligns, &rows, room)
    }

    #[test]
    fn columns_line_up_after_wide_and_combining_characters() {
        let rows = [["茶屋", "7"], ["cafe\u{301}", "12"], ["teashop", "130"]];
        let expected = ["茶屋       7", "cafe\u{301}      12", "teashop  130"];
        assert_eq!(fitted([Left, Right], &rows, usize::MAX), expected);
    }

    #[test]
    fn a_table_loses_its_bars_then_wraps_and_then_goes_on_below() {
        let rows = [
            ["id", "title", "time", "time"],
            ["a1", "Round the tax half to even", "3m 05s", "██▏"],
        ];
        let in_room = |room| fitted([Left, Left, Right, Left], &rows, room);
        assert_eq!(in_room(44)[1], "a1  Round the tax half to even  3m 05s  ██▏");
        assert_eq!(in_room(43)[1], "a1  Round the tax half to even  3m 05s");
        assert_eq!(in_room(32)[1..], ["a1  Round the tax half  3m 05s", "    to even"]);
        assert_eq!(
            in_room(27)[1..],
            ["a1  Round the tax half to", "    even", "", "id    time", "a1  3m 05s"]
        );
        assert_eq!(in_room(0).last().unwrap(), "a1  3m 05s");
    }

    #[test]
    fn a_command_and_a_time_stay_on_one_line() {
        let text = "It took all of 12m 05s, as `hooktel show last` tells.";
        let expected = "- It took all of\n  12m 05s, as\n  `hooktel show last`\n  tells.";
        assert_eq!(wrap(text, 22, "- ", "  "), expected);
    }
}
