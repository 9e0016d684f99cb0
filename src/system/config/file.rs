//! Reads files that people edit, with errors that name the place and never quote a value.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

const MAX_SIZE: u64 = 64 << 20;

/// A file's text, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    let file = match crate::system::platform::open_regular(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        other => other.with_context(|| format!("cannot read {}", path.display()))?,
    };
    if file.metadata()?.len() > MAX_SIZE {
        bail!("{} is over the limit of 64 MiB", path.display());
    }
    std::io::read_to_string(file)
        .map(Some)
        .with_context(|| format!("cannot read {}; it must be saved as UTF-8", path.display()))
}

/// As [`read`], but a link to nothing is an error: the file that it stands for has only gone out of
/// reach.
pub fn read_linked(path: &Path) -> Result<Option<String>> {
    let text = read(path)?;
    ensure!(
        text.is_some() || !path.is_symlink(),
        "{} links to a file that is not there",
        path.display()
    );
    Ok(text)
}

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

pub fn parse_toml<T: DeserializeOwned>(text: &str, path: &Path) -> Result<T> {
    let text = without_bom(text);
    toml::from_str(text).map_err(|error| {
        fault(text, path, error.span().map_or(0, |span| span.start), error.message())
    })
}

/// An error at a byte offset. A line of settings may hold a credential, so none of it is repeated.
pub fn fault(text: &str, path: &Path, offset: usize, message: &str) -> anyhow::Error {
    let number =
        text.as_bytes()[..offset.min(text.len())].iter().filter(|byte| **byte == b'\n').count() + 1;
    let message = match (message.find(" string \""), message.rfind(", expected")) {
        (Some(start), Some(end)) if start < end => {
            format!("{} text{}", &message[..start], &message[end..])
        }
        _ => message.to_owned(),
    };
    let line = text.split('\n').nth(number - 1).unwrap_or_default();
    let hint = match line {
        _ if line.contains(['“', '”', '‘', '’']) => {
            " (the line has curly quotes; use straight ones)"
        }
        _ if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) => {
            " (the line has a non-breaking or invisible space)"
        }
        _ if line.contains('\0') => {
            " (the line has NUL bytes: the file is damaged, or is UTF-16 and must be UTF-8)"
        }
        _ if line.trim_end().contains('\r') => {
            " (the lines end in a bare CR; save it with LF or CRLF)"
        }
        _ => "",
    };
    anyhow!("{}, line {number}: {}{hint}", path.display(), message.trim_end())
}
