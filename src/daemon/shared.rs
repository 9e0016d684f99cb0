//! Holds what the daemon's parts share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use tokio::sync::watch;

use super::messages::{Message, Reply, WriterQueue};
use crate::VERSION;
use crate::model::record::Record;
use crate::otlp::export;
use crate::server;
use crate::store::Handle;
use crate::store::control::DaemonState;
use crate::system::config::{Config, Installation};
use crate::system::home::Home;

/// Why the daemon ends.
#[derive(Clone, PartialEq)]
pub enum Ending {
    Stopped,
    Signalled,
    Idle,
    ReplacedBy(PathBuf),
    /// Its lock file is gone, so the state folder may be another daemon's by now.
    Displaced,
}

pub struct Daemon {
    pub home: Home,
    pub installation: Installation,
    pub keys: Arc<server::Keys>,
    pub store: Handle,
    pub writer: WriterQueue,
    /// Sent again, changed or not, when another file takes the store's place.
    pub config: watch::Sender<Arc<Config>>,
    pub state: watch::Sender<DaemonState>,
    pub send_now: watch::Sender<export::SendNow>,
    pub ending: watch::Sender<Option<Ending>>,
    /// The last record that findings were looked for in.
    pub examined: tokio::sync::Mutex<i64>,
}

impl Daemon {
    pub fn new(home: Home, writer: WriterQueue) -> Result<Daemon> {
        let installation = Installation::load_or_create(&home)?;
        let queue = writer.clone();
        let submit = move |change| queue.ask(|reply| Message::Change(change, reply));
        let state = DaemonState {
            pid: std::process::id(),
            version: VERSION.to_owned(),
            ..DaemonState::default()
        };
        Ok(Daemon {
            keys: Arc::new(server::Keys::new(&installation)),
            installation,
            store: Handle::new(home.store_file(), submit),
            writer,
            config: Default::default(),
            state: watch::Sender::new(state),
            send_now: Default::default(),
            ending: Default::default(),
            examined: Default::default(),
            home,
        })
    }

    /// The first reason to end is the one that holds.
    pub fn end(&self, ending: Ending) {
        self.ending.send_modify(|known| {
            known.get_or_insert(ending);
        });
    }

    /// Waits for the writer's reply to a message.
    pub async fn ask_writer<T>(&self, message: impl FnOnce(Reply<T>) -> Message) -> Result<T> {
        self.writer.ask(message).await.map_err(|_| {
            let state = self.state.borrow();
            let cause = state.store_error.as_deref().unwrap_or("see the daemon's log");
            anyhow!("the store does not take writes: {cause}")
        })
    }

    /// Stores finished records, and says how many were new.
    pub async fn append(
        &self,
        records: Vec<Record>,
        note: Option<(String, String)>,
    ) -> Result<usize> {
        ensure!(
            records.iter().all(|record| record.event_id().is_some()),
            "a record has no event_id"
        );
        self.ask_writer(|reply| Message::Append { records, note, reply }).await
    }
}
