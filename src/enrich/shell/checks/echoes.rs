//! Knows the lines that a command prints itself, such as that of `echo "exit: $?"`.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::enrich::shell::Program;
use crate::enrich::shell::programs::listed;

/// The variables that hold the exit code of a pipeline's first program.
const FIRST_CODES: [&str; 4] =
    ["${PIPESTATUS[0]}", "${pipestatus[1]}", "$pipestatus[1]", "$LASTEXITCODE"];
const LAST_CODE: &str = "$?";

/// A short hash of a line without its digits. A session's saved state must hold no command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo(u32);

/// Whose exit code an `echo` prints.
#[derive(PartialEq)]
pub enum Quoted {
    FirstOfPipeline,
    LastOfPipeline,
}

fn text_of(program: &Program) -> Option<String> {
    let is_echo = listed("echo write-host write-output", &program.family.to_lowercase());
    is_echo.then(|| program.arguments.join(" "))
}

impl Echo {
    pub fn of_line(line: &str) -> Echo {
        let letters = line.bytes().filter(|byte| !byte.is_ascii_digit() && *byte != b' ');
        Echo(xxh3_64(&Vec::from_iter(letters)) as u32)
    }

    pub fn by(program: &Program) -> Option<Echo> {
        let without = |text: String, variable: &&str| text.replace(variable, "");
        let text = FIRST_CODES.iter().chain(&[LAST_CODE]).fold(text_of(program)?, without);
        Some(Echo::of_line(&text))
    }
}

pub fn quoted_by(program: &Program) -> Option<Quoted> {
    let text = text_of(program)?;
    match text.contains(LAST_CODE) {
        true => Some(Quoted::LastOfPipeline),
        false => FIRST_CODES.iter().any(|it| text.contains(it)).then_some(Quoted::FirstOfPipeline),
    }
}
