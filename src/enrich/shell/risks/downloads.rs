//! Finds a download that a shell or an interpreter runs.

use std::sync::LazyLock;

use regex::Regex;

use super::arguments::is_one_of;
use crate::enrich::shell::joints::{Joint, Stream};
use crate::enrich::shell::programs::{Program, listed};

const DOWNLOADERS: &str = "curl wget iwr irm invoke-webrequest invoke-restmethod";
const INTERPRETERS: &str =
    "sh bash zsh dash ksh ash fish python ruby perl php node pwsh powershell source .";
const EVALUATORS: &str = "iex invoke-expression";
/// These hand on what they get, so it is still the download.
const RELAYS: &str = "tee cat gunzip zcat base64 tr out-string";
/// Only so many downloads are followed, so that no command takes quadratic time.
const MAX_DOWNLOADS: usize = 64;

/// A download whose output is the script, as in `bash -c "$(curl …)"` and `bash <(curl …)`.
static AS_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    let substituted = r#"(?:(?:sh|python3?|ruby|perl|node) +-[a-z]*[ce]|eval) +["']?(?:\$\(|`)"#;
    let as_file = r"(?:sh|python3?|ruby|perl|source|\.) +(?:-s +)?(?:< +)?<\(";
    Regex::new(&format!(r"(?:{substituted}|{as_file}) *(?:curl|wget) ")).expect("a fixed pattern")
});

pub fn runs_one(command: &str, programs: &[Program]) -> bool {
    let downloads = programs.iter().enumerate().filter(|(_, it)| is_one_of(it, DOWNLOADERS));
    let mut is_substituted = false;
    for (at, download) in downloads.take(MAX_DOWNLOADS) {
        let later = &programs[at + 1..];
        if is_piped_to_interpreter(download, later) || is_saved_and_run(download, later) {
            return true;
        }
        is_substituted |= download.substituted;
    }
    is_substituted && AS_SCRIPT.is_match(command) || evaluates_download(command, programs)
}

fn is_piped_to_interpreter(download: &Program, later: &[Program]) -> bool {
    let mut writer = download;
    for reader in later.iter().filter(|it| it.substituted == download.substituted) {
        if writer.joint != Joint::Pipe {
            return false;
        }
        if !is_one_of(reader, RELAYS) {
            return is_one_of(reader, EVALUATORS) || runs_its_input(reader);
        }
        writer = reader;
    }
    false
}

/// Given a script of its own, an interpreter takes its input as data.
fn runs_its_input(program: &Program) -> bool {
    let is_shell = program.family.ends_with("sh");
    let means_input = |word: &str| listed("- -- /dev/stdin", word) || is_shell && word == "-s";
    let mut options = program.arguments.iter().take_while(|word| !means_input(word));
    let gives_script = |word: &String| !word.starts_with('-') || word.contains(['=', ' ']);
    is_one_of(program, INTERPRETERS) && !options.any(gives_script)
}

fn is_saved_and_run(download: &Program, later: &[Program]) -> bool {
    let Some(file) = saved_file(download).map(base_name) else { return false };
    let runs_file = |program: &Program| {
        let script = program.arguments.iter().find(|word| !word.starts_with('-'));
        let only_checks_syntax =
            program.arguments.first().is_some_and(|it| listed("-n --check", it));
        let is_interpreted = is_one_of(program, INTERPRETERS)
            && !only_checks_syntax
            && script.is_some_and(|it| base_name(it) == file);
        is_interpreted
            || program.family == file && (file.ends_with(".sh") || file.ends_with(".ps1"))
    };
    later.iter().any(runs_file)
}

/// The file that a download is saved as, or else its address, which ends in the usual name.
fn saved_file(download: &Program) -> Option<&str> {
    let letter = if download.family == "wget" { 'O' } else { 'o' };
    let names_file = |option: &str| {
        let is_short =
            option.starts_with('-') && !option.starts_with("--") && option.ends_with(letter);
        is_short || option == "--output" || option.eq_ignore_ascii_case("-outfile")
    };
    let arguments = &download.arguments;
    let named = arguments.windows(2).find(|pair| names_file(&pair[0])).map(|pair| &pair[1]);
    let redirected = download.redirections.iter().find(|it| it.stream == Stream::Output);
    let keeps_name = download.family == "wget"
        || arguments.iter().any(|it| it.starts_with('-') && it.contains('O'));
    let address = arguments.iter().find(|word| keeps_name && word.contains("://"));
    redirected.map(|it| &it.file).or(named).or(address).map(String::as_str)
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// In PowerShell, the download can be an argument or a call of a method.
fn evaluates_download(command: &str, programs: &[Program]) -> bool {
    let mut evaluators = programs.iter().filter(|it| is_one_of(it, EVALUATORS)).peekable();
    if evaluators.peek().is_none() {
        return false;
    }
    let names_downloader = |argument: &String| {
        let mut words = argument.split(|it: char| !it.is_alphabetic() && it != '-');
        words.any(|word| listed(DOWNLOADERS, &word.to_lowercase()))
    };
    evaluators.any(|it| it.arguments.iter().any(names_downloader))
        || command.to_lowercase().contains(".downloadstring(")
}
