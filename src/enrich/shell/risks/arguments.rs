//! Tells a program's options from its operands.

use crate::enrich::shell::programs::{Program, listed};

/// Whether a program has one of these names. Windows takes them in any case.
pub fn is_one_of(program: &Program, names: &str) -> bool {
    names.split(' ').any(|name| name.eq_ignore_ascii_case(&program.family))
}

#[derive(Default)]
pub struct Arguments<'a> {
    /// A cluster such as `-rf` gives an option for each letter. No option has its value.
    options: Vec<String>,
    pub operands: Vec<&'a str>,
    /// A `--` stands before the last operands.
    pub has_separator: bool,
}

impl<'a> Arguments<'a> {
    /// `valued` lists the options that take a value.
    pub fn posix(words: &'a [String], valued: &str) -> Arguments<'a> {
        let mut read = Arguments::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if read.has_separator || !word.starts_with('-') || word == "-" {
                read.operands.push(word);
            } else if word == "--" {
                read.has_separator = true;
            } else if read.add_options(word, valued) {
                words.next();
            }
        }
        read
    }

    /// Says whether the next word is the value of the last of them.
    fn add_options(&mut self, word: &str, valued: &str) -> bool {
        if word.starts_with("--") {
            self.options.extend(word.split('=').next().map(str::to_owned));
            return listed(valued, word);
        }
        for (at, letter) in word.char_indices().skip(1) {
            let option = format!("-{letter}");
            let takes_value = listed(valued, &option);
            self.options.push(option);
            if takes_value {
                return at + 1 == word.len();
            }
        }
        false
    }

    /// PowerShell's `-Name` and the `/s` of `cmd` are options, here in lower case. An operand can be
    /// a list.
    pub fn windows(words: &'a [String], valued: &str) -> Arguments<'a> {
        let mut read = Arguments::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let is_switch = word.len() == 2 && word.starts_with('/');
            if word.starts_with('-') || is_switch {
                let option = word.to_lowercase().replace(":$true", "");
                if listed(valued, &option) {
                    words.next();
                }
                read.options.push(option);
            } else if word.contains('>') {
                // A redirection in `cmd` has ended the operands.
                read.operands.pop_if(|descriptor| *descriptor == "2");
                break;
            } else {
                let items = word.split(',').map(|item| item.trim_matches([' ', '"', '\'']));
                read.operands.extend(items.filter(|item| !item.is_empty()));
            }
        }
        read
    }

    pub fn has_any(&self, wanted: &str) -> bool {
        self.options.iter().any(|option| listed(wanted, option))
    }
}
