//! Runs the command `demo`.

mod recording;

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use clap::Args;

use super::access::Open;
use crate::model::record::time::{self, MILLI};
use crate::model::record::{EventId, Field, Record, Source, event_type};
use crate::spool::{FORMAT, Header, Spool};
use crate::store::control::{self, PATIENCE, Request};
use crate::system::home::Home;
use crate::system::platform;

#[derive(Args)]
#[command(after_help = "\
Your own config, store and agents are not touched. The demo's daemon ends by itself after half an hour without a page.

Examples:
  hooktel demo
  hooktel demo --no-open")]
pub struct Demo {
    #[command(flatten)]
    open: Open,
}

impl Demo {
    pub fn run(self) -> Result<()> {
        let folder = tempfile::Builder::new().prefix("hooktel-demo-").tempdir()?.keep();
        let home = Home::locate(Some(folder.clone()))?;
        platform::replace_file(
            &home.config_file(),
            b"listen = \"127.0.0.1:0\"\nsample = true\n\n[health]\ncanary_interval = \"0s\"\n",
        )?;
        // The recording has whole milliseconds.
        let now = time::now() / MILLI * MILLI;
        let payloads = recording::unpack(&folder, now)?;
        // The past hour goes into the spool as a hook would have written it then; the present goes
        // through the hook itself.
        let spool = Spool::of(&home);
        for payload in payloads.iter().filter(|payload| payload.time < now) {
            let header =
                Header { format: FORMAT, agent: payload.agent.clone(), ..Header::default() };
            spool.put(
                EventId::fresh(payload.time),
                &header,
                &serde_json::to_vec(&payload.json)?,
            )?;
        }
        for payload in payloads.iter().filter(|payload| payload.time >= now) {
            let mut hook = Command::new(std::env::current_exe()?)
                .args(["hook", "--agent", &payload.agent, "--home"])
                .arg(&folder)
                .stdin(Stdio::piped())
                .spawn()?;
            if let Some(mut stdin) = hook.stdin.take() {
                stdin.write_all(&serde_json::to_vec(&payload.json)?)?;
            }
            ensure!(hook.wait()?.success(), "the hook failed");
        }
        let mut mark =
            Record::new(event_type::MARK, Source::Derived, now - recording::AGE_OF_CHANGE);
        mark.set(Field::EventId, EventId::fresh(now));
        mark.set(Field::Label, "git-instructions");
        control::ask(&home, &Request::Flush { close_open_calls: false, only: None }, PATIENCE)?;
        control::ask(&home, &Request::Append { records: vec![mark], note: None }, PATIENCE)?;
        let folder = platform::quote(&[folder.to_string_lossy()])?;
        eprintln!(
            "Played {} sample events into {folder}\n  hooktel --home {folder}             (or add findings, sessions, report)\n  hooktel --home {folder} stop",
            payloads.len()
        );
        self.open.run(&home)
    }
}
