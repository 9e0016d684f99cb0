//! Runs a command line for a bounded time.

use std::io::{Seek, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::system::platform;

/// Runs a command from [`platform::shell`]. Its streams are files, so nothing that it leaves
/// running can block us.
pub fn run(command: &mut Command, input: &[u8], deadline: Instant) -> Result<(ExitStatus, String)> {
    let mut output = tempfile::tempfile()?;
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(output.try_clone()?)
        .spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // A command need not read its input.
        let _ = stdin.write_all(input);
    }
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(2)),
            None => {
                platform::end_command(&child);
                child.wait()?;
                bail!("did not end in time");
            }
        }
    };
    output.seek(std::io::SeekFrom::Start(output.metadata()?.len().saturating_sub(4096)))?;
    let mut tail = Vec::new();
    std::io::Read::read_to_end(&mut output, &mut tail)?;
    Ok((status, String::from_utf8_lossy(&tail).into_owned()))
}
