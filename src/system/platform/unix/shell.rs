//! Writes, reads and runs command lines for the user's shell.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::Result;
use rustix::process::{Pid, Signal};

use super::files::is_executable;

/// The command line that runs a program with exactly these arguments.
pub fn quote(words: &[impl AsRef<str>]) -> Result<String> {
    Ok(shlex::try_join(words.iter().map(AsRef::as_ref))?)
}

/// The words of a command line, unless its quotes do not match.
pub fn unquote(line: &str) -> Option<Vec<String>> {
    shlex::split(line)
}

/// Whether the shell may replace a word by something else.
pub fn is_expanded(word: &str) -> bool {
    word.contains('$') || word.starts_with('~')
}

/// Whether a command line is more than one program and its arguments.
pub fn has_shell_syntax(command: &str) -> bool {
    let (mut letters, mut quote) = (command.chars().peekable(), None);
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (_, '`') | (None, ';' | '&' | '|' | '<' | '>' | '(' | ')' | '#' | '\n') => return true,
            (_, '$') if letters.peek() == Some(&'(') => return true,
            (None, '\'' | '"') => quote = Some(letter),
            _ => {}
        }
    }
    false
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(PathBuf::from(name)).filter(|path| is_executable(path));
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|path| is_executable(path))
}

/// A command line for the user's shell, in a process group of its own so that all of it can be
/// ended.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]).process_group(0);
    command
}

/// A command line with its input, which must be one line, appended to it.
pub fn with_here_document(line: &str, input: &str) -> String {
    format!("{line} <<'END_OF_PAYLOAD'\n{input}\nEND_OF_PAYLOAD")
}

/// Ends a command from [`shell`], with all that it has started.
pub fn end_command(command: &Child) {
    let _ = rustix::process::kill_process_group(Pid::from_child(command), Signal::KILL);
}

pub fn open_in_browser(url: &str) -> io::Result<()> {
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    Command::new(opener)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}
