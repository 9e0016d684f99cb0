//! Answers commands on the control socket.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::engine::Message;
use super::{Daemon, Ending, background};
use crate::config::Installation;
use crate::control::{POLL, Request, Response};
use crate::platform::{ControlListener, FileIdentity};
use crate::record::{Record, time};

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
    anyhow::ensure!(outcome.is_ok() || daemon.ending.borrow().is_none());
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
        Request::Sync => daemon
            .engine
            .run(Message::AfterSpool, |_| Ok(()))
            .await
            .map_err(|_| store_failure(daemon))?,
        Request::Flush { close_open_calls, only } => flush(daemon, close_open_calls, only).await?,
        Request::Retry => daemon.send_now.send_modify(|_| {}),
        Request::Append { records, note } => response.added = append(daemon, records, note).await?,
        Request::Revise(revision) => {
            let revised = daemon.engine.run(Message::Now, |pipeline| pipeline.revise(revision));
            revised.await.map_err(|_| store_failure(daemon))?
        }
        Request::LookFor(folders) => {
            let unseen = folders.into_iter().filter(|(folder, id)| !can_see(folder, *id));
            response.unseen = unseen.map(|(folder, _)| folder).collect();
        }
        Request::CountUnreadable(rows) => {
            daemon.store.write(move |writer| writer.count_unreadable(&rows)).await?
        }
        Request::PageCode => response.page_code = Some(daemon.keys.new_code()?),
        Request::ReloadTokens => daemon.keys.reload(&Installation::load_or_create(&daemon.home)?),
        Request::Stop => daemon.end(Ending::Stopped),
    }
    Ok(response)
}

async fn flush(daemon: &Daemon, close_open_calls: bool, only: Option<String>) -> Result<()> {
    // An audit settles one session, and only looks on. It leaves a backend that has asked for it
    // alone.
    let is_users_flush = only.is_none();
    let chosen = only.clone();
    let awaited = daemon.engine.run(Message::AfterSpool, move |pipeline| {
        pipeline.awaits_evidence_until(chosen.as_deref())
    });
    if let Some(until) = awaited.await.map_err(|_| store_failure(daemon))? {
        tokio::time::sleep(time::duration(until - time::now())).await;
    }
    let flushed = daemon.engine.run(Message::AfterSpool, move |pipeline| {
        pipeline.flush(close_open_calls, only.as_deref())
    });
    flushed.await.map_err(|_| store_failure(daemon))?;
    daemon.send_now.send_modify(|send_now| {
        if is_users_flush {
            send_now.last_flush = Some(time::now());
        }
    });
    background::examine(daemon).await?;
    daemon.send_now.send_modify(|_| {});
    Ok(())
}

fn can_see(folder: &Path, id: FileIdentity) -> bool {
    let is_same = FileIdentity::at(folder) == Some(id);
    is_same && std::fs::read_dir(folder).is_ok()
}

pub async fn append(
    daemon: &Daemon,
    records: Vec<Record>,
    note: Option<(String, String)>,
) -> Result<usize> {
    anyhow::ensure!(
        records.iter().all(|record| record.event_id().is_some()),
        "a record has no event_id"
    );
    let added = daemon.engine.run(Message::Now, move |pipeline| {
        note.iter().try_for_each(|(name, text)| pipeline.writer.set_note(name, text.as_bytes()))?;
        records.into_iter().map(|record| pipeline.store(record).map(usize::from)).sum()
    });
    added.await.map_err(|_| store_failure(daemon))
}

fn store_failure(daemon: &Daemon) -> anyhow::Error {
    anyhow!(
        "the store does not take writes: {}",
        daemon.state.borrow().store_error.as_deref().unwrap_or("see the daemon's log")
    )
}
