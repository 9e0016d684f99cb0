//! Answers commands on the control socket.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::background;
use super::messages::Message;
use super::shared::{Daemon, Ending};
use crate::model::record::time;
use crate::spool::wake;
use crate::store::Change;
use crate::store::control::{POLL, Request, Response};
use crate::system::config::Installation;
use crate::system::platform::{ControlListener, FileIdentity};

const LAST_SYNC: Duration = Duration::from_millis(500);
const READERS_PATIENCE: Duration = Duration::from_secs(10);

pub async fn answer(daemon: &Arc<Daemon>, listener: ControlListener) -> Result<()> {
    loop {
        match listener.accept().await {
            Ok(client) => drop(tokio::spawn(converse(daemon.clone(), client))),
            // Out of descriptors, for now.
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}

async fn converse(daemon: Arc<Daemon>, client: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
    let (mut client, mut line) = (BufReader::with_capacity(64 << 10, client), String::new());
    client.read_line(&mut line).await?;
    let outcome = match serde_json::from_str(&line) {
        Ok(request) => carry_out(&daemon, request).await,
        Err(_) => {
            Err(anyhow!("the running daemon is another version; run `hooktel stop` and try again"))
        }
    };
    // A client that gets no answer asks the next daemon.
    ensure!(outcome.is_ok() || daemon.ending.borrow().is_none());
    let mut response = outcome.unwrap_or_else(|error| Response {
        error: Some(format!("{error:#}")),
        ..Response::default()
    });
    response.daemon_state = daemon.state.borrow().clone();
    Ok(client.write_all(&[serde_json::to_vec(&response)?, b"\n".to_vec()].concat()).await?)
}

async fn carry_out(daemon: &Daemon, request: Request) -> Result<Response> {
    let mut response = Response::default();
    match request {
        Request::State => {}
        Request::Sync => daemon.ask_writer(Message::Sync).await?,
        Request::Flush { close_open_calls, only } => flush(daemon, close_open_calls, only).await?,
        Request::Retry => daemon.send_now.send_modify(|_| {}),
        Request::Append { records, note } => response.added = daemon.append(records, note).await?,
        Request::Revise(revision) => {
            response.added = daemon.ask_writer(|reply| Message::Revise(revision, reply)).await?
        }
        Request::Forget(subject) => {
            response.forgotten = daemon.ask_writer(|reply| Message::Forget(subject, reply)).await?
        }
        Request::LookFor(folders) => {
            let unseen = folders.into_iter().filter(|(folder, id)| !can_see(folder, *id));
            response.unseen = unseen.map(|(folder, _)| folder).collect();
        }
        Request::CountUnreadable(rows) => daemon.store.write(Change::CountUnreadable(rows)).await?,
        Request::PageCode => response.page_code = Some(daemon.keys.new_code()?),
        Request::ReloadTokens => daemon.keys.reload(&Installation::load_or_create(&daemon.home)?),
        Request::Checkpoint => checkpoint(daemon).await?,
        Request::Repair => {
            // Damage fails this change, and the writer has repaired it when it next answers.
            let _ = daemon.store.write(Change::Verify).await;
            daemon.ask_writer(Message::Sync).await?
        }
        Request::Stop => {
            // Later hooks start another daemon, and this one stores what the earlier ones left.
            wake::stop_listening(&daemon.home);
            let _ = tokio::time::timeout(LAST_SYNC, daemon.ask_writer(Message::Sync)).await;
            daemon.end(Ending::Stopped)
        }
    }
    Ok(response)
}

async fn flush(daemon: &Daemon, close_open_calls: bool, only: Option<String>) -> Result<()> {
    // An audit settles one session, and only looks on. It leaves a backend that has asked for it
    // alone.
    let is_users_flush = only.is_none();
    let question = |reply| Message::AwaitedEvidence { only: only.clone(), reply };
    if let Some(until) = daemon.ask_writer(question).await? {
        tokio::time::sleep(time::duration(until - time::now())).await;
    }
    daemon.ask_writer(|reply| Message::Flush { close_open_calls, only, reply }).await?;
    daemon.send_now.send_modify(|send_now| {
        if is_users_flush {
            send_now.last_flush = Some(time::now());
        }
    });
    background::examine(daemon).await?;
    if is_users_flush {
        background::settle_fates(daemon).await;
    }
    daemon.send_now.send_modify(|_| {});
    Ok(())
}

async fn checkpoint(daemon: &Daemon) -> Result<()> {
    let started = Instant::now();
    while !daemon.ask_writer(Message::Checkpoint).await? {
        ensure!(
            started.elapsed() < READERS_PATIENCE,
            "another program is reading the store, so its file alone lacks the latest records"
        );
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

fn can_see(folder: &Path, id: FileIdentity) -> bool {
    let is_same = FileIdentity::at(folder) == Some(id);
    is_same && std::fs::read_dir(folder).is_ok()
}
