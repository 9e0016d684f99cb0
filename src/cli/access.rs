//! Runs the commands `open` and `token`.

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use super::output;
use crate::agents::kit::install::InstallRecord;
use crate::store::control::{self, PATIENCE, Request, Response};
use crate::system::config::{Installation, TokenKind};
use crate::system::home::Home;
use crate::system::platform;

#[derive(Args)]
#[command(after_help = "\
The address works once, within ten minutes. The browser then stays signed in for 30 days.

Examples:
  hooktel open
  hooktel open --no-open    Over SSH: print the address, and forward its port")]
pub struct Open {
    /// Print the address instead of opening a browser
    #[arg(long)]
    pub no_open: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

fn one_time_address(home: &Home) -> Result<String> {
    let Response { daemon_state, page_code, .. } =
        control::ask(home, &Request::PageCode, PATIENCE)?;
    let port_error = daemon_state.port_error.unwrap_or_default();
    let base = daemon_state
        .url
        .with_context(|| format!("{port_error}; run `hooktel init` to pick another port"))?;
    let code = page_code.context("the daemon gave no code for the page")?;
    Ok(format!("{base}/?code={code}"))
}

impl Open {
    pub fn run(&self, home: &Home) -> Result<()> {
        let url = one_time_address(home)?;
        if self.json {
            return output::json(&json!({"url": url, "home": home.given}));
        }
        // The browser uses up its address, so the printed one is another.
        if !self.no_open && platform::open_in_browser(&one_time_address(home)?).is_err() {
            eprintln!("hooktel: found no browser to start; open this address in one");
        }
        output::line(&url)
    }
}

#[derive(Args)]
#[command(after_help = "\
Examples:
  curl -H \"Authorization: Bearer $(hooktel token)\" http://127.0.0.1:4319/events/recent
  hooktel token --rotate")]
pub struct Token {
    /// The token that only writes
    #[arg(long)]
    ingest: bool,
    /// Replace it first; the old one stops working at once
    #[arg(long)]
    rotate: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Token {
    pub fn run(self, home: &Home) -> Result<()> {
        let kind = if self.ingest { TokenKind::Ingest } else { TokenKind::ReadWrite };
        let installation =
            if self.rotate { rotate(home, kind)? } else { Installation::load_or_create(home)? };
        let token = if self.ingest { installation.ingest_token } else { installation.token };
        if self.json { output::json(&json!({"token": token})) } else { output::line(&token) }
    }
}

fn rotate(home: &Home, kind: TokenKind) -> Result<Installation> {
    let installation = Installation::rotate(home, kind)?;
    if control::is_running(home)? {
        control::ask(home, &Request::ReloadTokens, PATIENCE).context(
            "the token is replaced, but the daemon still takes the old one; run `hooktel stop`",
        )?;
    }
    if kind == TokenKind::Ingest && InstallRecord::load(home).has_native_senders() {
        eprintln!(
            "hooktel: the agents' settings hold the old token, so their native telemetry is \
             refused. Run `hooktel init`, and restart the agents."
        );
    }
    Ok(installation)
}
