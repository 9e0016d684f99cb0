//! Writes and recognises the guard, which makes an installed command silent and harmless where
//! hooktel is missing or broken.
//!
//! Some agents deny a tool call if its hook exits with anything but 0 or prints plain text, and
//! every agent reads exit code 2 as "block this". An agent may also append the payload to the line
//! as a here-document, so each guard ends in the one command that reads it.

use crate::system::platform::{self, OWN_FOLDER_FIRST, OWN_FOLDER_IN_HOME};

const SILENCE: &str = " >/dev/null 2>&1 || true";
const GROUP: [&str; 2] = ["{ ", " || true; } >/dev/null 2>&1"];
const THROUGH_SH: &str = r#"/bin/sh -c '"$@" >/dev/null 2>&1 || true' hook "#;

/// `\"` ends a string in PowerShell and not in a POSIX shell. So the first runs what follows and
/// skips the rest as a comment, and the second takes it as an argument and runs the rest. Both have
/// a `set`, and PowerShell's keeps a payload that an agent pipes into the line.
const POWERSHELL_PART: &str = r#"set piped -Description "\"; "#;
const POSIX_PART: [&str; 2] = [r#" <#"; hook() { "#, r" || true; } >/dev/null 2>&1; hook '#>'\'"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    None,
    /// It only follows the command, and so takes a here-document away from it. `init` replaces it.
    Trailing,
    /// For an agent that always uses a POSIX shell.
    Group,
    /// For an agent that uses the user's own shell, which may be fish or PowerShell. It costs one
    /// more process.
    ThroughSh,
    /// For a file that is shared with other machines, whose shell may be Windows' PowerShell. It
    /// looks for the program in the user's own folder first.
    Portable,
}

/// A hook's command line in its parts.
pub struct Guarded {
    pub guard: Guard,
    /// The program and its arguments alone. Flags that someone appended to the line are among them.
    pub command: String,
    pub searches_own_folder: bool,
}

impl Guard {
    pub fn around(self, command: &str) -> String {
        match self {
            Guard::None => command.to_owned(),
            Guard::Trailing => format!("{command}{SILENCE}"),
            Guard::Group => GROUP.join(command),
            Guard::ThroughSh => format!("{THROUGH_SH}{command}"),
            Guard::Portable => format!(
                "{POWERSHELL_PART}{}{}",
                for_powershell(command),
                POSIX_PART.join(&format!("{OWN_FOLDER_FIRST}{command}"))
            ),
        }
    }
}

/// It stands within a POSIX shell's double quotes, so it has none itself, and nothing in it may be
/// a substitution there. It avoids `$HOME`, whose value an agent may put in without quotes.
fn for_powershell(command: &str) -> String {
    let is_plain =
        |word: &String| word.chars().all(|it| it.is_alphanumeric() || " -_=./".contains(it));
    let words = platform::unquote(command).unwrap_or_default().into_iter().take_while(is_plain);
    let quoted = words.map(|word| if word.contains(' ') { format!("'{word}'") } else { word });
    let run = Vec::from_iter(quoted).join(" ");
    format!(
        "try {{ $own = $env:HOOKTEL_HOME; \
         if (-not $own) {{ $own = (Convert-Path ~) + '/{OWN_FOLDER_IN_HOME}' }}; \
         $env:PATH = $own + '/bin' + [IO.Path]::PathSeparator + $env:PATH; \
         if ($piped) {{ $piped | {run} *>$null }} else {{ {run} *>$null }} }} catch {{}}; exit 0;"
    )
}

/// What stands between two texts, with any flags that follow the second.
fn within(line: &str, [start, end]: [&str; 2]) -> Option<String> {
    let (command, appended) = line.strip_prefix(start)?.rsplit_once(end)?;
    (appended.is_empty() || appended.starts_with(" --"))
        .then(|| format!("{}{appended}", command.trim_end()))
}

impl Guarded {
    pub fn read(line: &str) -> Guarded {
        let line = line.trim_end();
        let posix_part =
            line.strip_prefix(POWERSHELL_PART).and_then(|it| it.get(it.find(POSIX_PART[0])?..));
        let readings = [
            (Guard::Portable, posix_part.and_then(|part| within(part, POSIX_PART))),
            (Guard::ThroughSh, line.strip_prefix(THROUGH_SH).map(str::to_owned)),
            (Guard::Group, within(line, GROUP)),
            (Guard::Trailing, within(line, ["", SILENCE])),
            // People add the shorter form by themselves.
            (Guard::Trailing, within(line, ["", "|| true"])),
        ];
        let found = readings.into_iter().find_map(|(guard, command)| Some((guard, command?)));
        let (guard, command) = found.unwrap_or((Guard::None, line.to_owned()));
        let plain = command.strip_prefix(OWN_FOLDER_FIRST);
        Guarded {
            guard,
            searches_own_folder: plain.is_some(),
            command: plain.unwrap_or(&command).to_owned(),
        }
    }
}
