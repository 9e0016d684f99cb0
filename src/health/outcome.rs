//! Checks a run's deliverable, outside the monitoring path. Every check comes from the command
//! line.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::process;
use super::verdict::{Boundary, Check, Receipt};
use crate::enrich::redact::Redactor;
use crate::system::platform;

#[derive(Clone, Debug)]
pub enum Expectation {
    File(PathBuf),
    Contains(PathBuf, String),
    Command(String),
}

fn contains(path: &Path, text: &str) -> std::io::Result<bool> {
    let (mut file, mut window) = (platform::open_regular(path)?, Vec::new());
    while (&mut file).take(1 << 20).read_to_end(&mut window)? > 0 {
        if memchr::memmem::find(&window, text.as_bytes()).is_some() {
            return Ok(true);
        }
        window.drain(..window.len().saturating_sub(text.len()));
    }
    Ok(false)
}

fn check_is_file(path: &Path) -> Result<(), String> {
    match std::fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(()),
        Ok(found) if found.is_dir() => Err("it is a folder, not a file".to_owned()),
        Ok(_) => Err("it is not a regular file".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

impl Expectation {
    /// `ready` is false while the run is still going: a check would then be early, and a command
    /// could disturb it.
    pub fn check(&self, ready: bool, deadline: Instant) -> Receipt {
        let check =
            Check(Boundary::Outcome, "deliverable", "that the work is right beyond this check");
        let line = |text: &str| Redactor::default().line(text, 200);
        let (claim, result) = match self {
            _ if !ready => {
                return check.unproven("not checked, since the run has not stopped", None);
            }
            Expectation::File(path) => (format!("{} exists", path.display()), check_is_file(path)),
            Expectation::Contains(path, text) => {
                let found = contains(path, text).map_err(|error| error.to_string());
                (
                    format!("{} contains {:?}", path.display(), line(text)),
                    found.and_then(|found| found.then_some(()).ok_or("it does not".to_owned())),
                )
            }
            Expectation::Command(command) => {
                let result = match process::run(&mut platform::shell(command), b"", deadline) {
                    Ok((status, _)) if status.success() => Ok(()),
                    Ok((status, output)) => Err(format!(
                        "{status} {}",
                        line(output.trim_end().lines().last().unwrap_or_default())
                    )),
                    Err(error) => Err(format!("it {error}")),
                };
                (format!("`{}` succeeds", line(command)), result)
            }
        };
        match result {
            Ok(()) => check.passed(claim),
            Err(cause) => check.failed(
                format!("expected that {claim}: {}", cause.trim_end()),
                "verify the result before clearing the run",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::health::verdict::State;

    #[test]
    fn only_a_regular_file_is_the_expected_file() {
        let folder = tempfile::tempdir().unwrap();
        let report = folder.path().join("report.md");
        std::fs::write(&report, "").unwrap();
        let state = |path: &Path| Expectation::File(path.into()).check(true, Instant::now()).state;
        assert_eq!(state(&report), State::Ok);
        assert_eq!(state(folder.path()), State::Failed);
        assert_eq!(state(Path::new("/dev/null")), State::Failed);
    }
}
