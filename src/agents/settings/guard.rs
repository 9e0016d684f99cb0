//! The end of an installed hook command, which makes it harmless where hooktel is missing or
//! broken.
//!
//! Other agents run Claude Code's hooks too. Copilot CLI denies a tool call if its hook exits with
//! anything but 0 or prints plain text, and every agent reads exit code 2 as "block this".

const GUARD: &str = ">/dev/null 2>&1 || true";
/// The part of the guard that people add by themselves.
const EXIT_CODE_GUARD: &str = "|| true";

pub fn is_guarded(line: &str) -> bool {
    line.trim_end().ends_with(GUARD)
}

/// The program and its arguments alone. Flags that someone appended to the line are among them.
pub fn without_guard(line: &str) -> String {
    let line = line.trim_end();
    for guard in [GUARD, EXIT_CODE_GUARD] {
        if let Some((command, appended)) = line.rsplit_once(guard)
            && (appended.is_empty() || appended.starts_with(" --"))
        {
            return format!("{}{appended}", command.trim_end());
        }
    }
    line.to_owned()
}

pub fn with_guard(line: &str) -> String {
    format!("{} {GUARD}", without_guard(line))
}
