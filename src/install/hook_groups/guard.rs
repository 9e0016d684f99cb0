//! Writes the guard, which ends an installed command and makes it harmless where hooktel is missing
//! or broken.
//!
//! Some agents deny a tool call if its hook exits with anything but 0 or prints plain text, and
//! every agent reads exit code 2 as "block this".

use crate::platform::{ALWAYS_SUCCEED, SUCCEED_IN_SILENCE};

pub fn is_guarded(line: &str) -> bool {
    line.trim_end().ends_with(SUCCEED_IN_SILENCE)
}

/// The program and its arguments alone. Flags that someone appended to the line are among them.
pub fn without_guard(line: &str) -> String {
    let line = line.trim_end();
    // People add the shorter form by themselves.
    for guard in [SUCCEED_IN_SILENCE, ALWAYS_SUCCEED] {
        if let Some((command, appended)) = line.rsplit_once(guard)
            && (appended.is_empty() || appended.starts_with(" --"))
        {
            return format!("{}{appended}", command.trim_end());
        }
    }
    line.to_owned()
}

pub fn with_guard(line: &str) -> String {
    format!("{} {SUCCEED_IN_SILENCE}", without_guard(line))
}
