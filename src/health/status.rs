//! Reads the accounts, which say where every payload and every record is. All come from one
//! snapshot of the store, so they add up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::exporters::{self, Exporters};
use super::headline::Headline;
use super::problems::Surroundings;
use super::understanding::Understanding;
use super::verdict::{Scope, Verdict};
use crate::model::record::time::{self, Nanos, rfc3339};
use crate::model::record::{Content, Field};
use crate::otlp::gateway::Policy;
use crate::spool::{Progress, Spool};
use crate::store::control::DaemonState;
use crate::store::salvage::Salvage;
use crate::store::{self, Counter, CounterGroup, Kind, Store};
use crate::system::config::{Capture, Config, SystemConfig};
use crate::system::home::Home;

#[derive(Serialize)]
pub struct Status {
    pub now: Headline,
    pub daemon: Option<DaemonState>,
    /// A daemon runs and does not answer.
    pub daemon_error: Option<String>,
    pub config_file: PathBuf,
    pub config_error: Option<String>,
    pub system_config: Option<SystemFacts>,
    pub store: StoreFacts,
    pub payloads: Payloads,
    pub records: Records,
    pub capture: CaptureFacts,
    pub exporters: Exporters,
    pub gateway: GatewayFacts,
    /// How many transcripts have had each kind of trouble.
    pub transcripts: BTreeMap<String, i64>,
    /// How well each version of each agent is understood.
    pub understanding: Vec<Understanding>,
    /// What the latest import could not read.
    pub unread_histories: Vec<String>,
    pub late_evidence: i64,
    pub last_verdict: Option<LastVerdict>,
}

/// The administrator's config, which lies under the user's.
#[derive(Serialize)]
pub struct SystemFacts {
    pub file: PathBuf,
    pub locked: Vec<String>,
    /// The locked keys for which the user's config has another value.
    pub overruled: Vec<String>,
}

#[derive(Serialize)]
pub struct StoreFacts {
    pub file: PathBuf,
    pub bytes: u64,
    pub content: Content,
    /// The time of the latest event that was deleted to stay within the limits.
    pub removed_up_to: Option<String>,
    /// Damaged stores that were moved out of the way, and what the last repair found.
    pub set_aside: Vec<PathBuf>,
    pub salvage: Option<Salvage>,
    /// How many rows of each kind could not be read, and were skipped.
    pub unreadable: BTreeMap<String, i64>,
}

/// `received` is `stored + settling` plus all of `dropped`.
#[derive(Serialize)]
pub struct Payloads {
    pub spooled: usize,
    pub turned_away: u64,
    pub received: i64,
    pub stored: i64,
    pub settling: i64,
    pub dropped: BTreeMap<String, i64>,
    /// Those of `stored` that could not be read.
    pub unparsed: i64,
}

/// `total` is `kept + expired`, and the sum of each exporter's account.
#[derive(Serialize)]
pub struct Records {
    pub total: i64,
    pub kept: i64,
    pub expired: i64,
    /// Those of `expired` that `forget` has deleted, once it has deleted any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forgotten: Option<i64>,
    /// Those of `expired` that could not be read from a damaged store, once there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<i64>,
}

/// The capture rules, and what they have left out besides payloads.
#[derive(Serialize)]
pub struct CaptureFacts {
    #[serde(flatten)]
    pub rules: Capture,
    pub sessions_left_out: i64,
    /// This and `native_unplaced` are among the items that the gateway has dropped.
    pub native_left_out: i64,
    /// The items that named no session, or one whose folder no hook told.
    pub native_unplaced: i64,
    /// The items that still wait for such a hook. The gateway counts them when that is over.
    pub native_waiting: i64,
}

#[derive(Serialize)]
pub struct GatewayFacts {
    /// `SIGNAL.received` is the sum of `SIGNAL.dropped`, `SIGNAL.queued` and `SIGNAL.no_exporter`.
    pub counts: BTreeMap<String, i64>,
    pub policy: Policy,
}

#[derive(Serialize)]
pub struct LastVerdict {
    /// `stale` once it has expired, or once the pipeline has been seen to change.
    pub verdict: String,
    pub was: String,
    pub scope: String,
    #[serde(with = "rfc3339")]
    pub at: Nanos,
}

impl Status {
    pub fn read(home: &Home, store: &Store, daemon: Result<Option<DaemonState>>) -> Result<Status> {
        let daemon_error = daemon.as_ref().err().map(|error| format!("{error:#}"));
        let daemon = daemon.unwrap_or_default();
        let loaded = Config::load(home);
        let config_error = loaded
            .as_ref()
            .err()
            .map(|error| format!("{error:#}"))
            .or_else(|| daemon.as_ref()?.config_error.clone());
        let config = loaded.unwrap_or_else(|_| Config::for_capture_only(home));
        let (config, spool) =
            (daemon.clone().unwrap_or_default().complete(config), Spool::of(home));
        let set_aside = store::set_aside::list(&home.store_file());
        store.snapshot(|| {
            let surroundings = Surroundings {
                home,
                daemon: daemon.as_ref(),
                daemon_error: daemon_error.as_deref(),
                config_error: config_error.as_deref(),
                max_size: config.store.max_size.as_u64(),
            };
            let exporters = exporters::read_all(store, &config)?;
            let now = Headline::read(store, &exporters, &surroundings)?;
            Ok(Status {
                daemon,
                daemon_error,
                config_file: home.config_file(),
                config_error,
                system_config: SystemFacts::read(home),
                store: StoreFacts {
                    file: home.store_file(),
                    bytes: store.size()?,
                    content: config.store.content,
                    removed_up_to: store.removed_up_to()?.map(time::to_rfc3339),
                    set_aside,
                    salvage: store.last_salvage()?,
                    unreadable: store.unreadable_counts()?,
                },
                payloads: Payloads::read(store, &spool)?,
                records: Records::read(store)?,
                capture: CaptureFacts::read(store, &config)?,
                exporters,
                gateway: GatewayFacts {
                    counts: store.counters(CounterGroup::Native)?,
                    policy: Policy::of(&config.gateway),
                },
                transcripts: store.counters(CounterGroup::Transcripts)?,
                understanding: Understanding::read(store)?,
                unread_histories: store.unread_places()?.iter().map(ToString::to_string).collect(),
                late_evidence: store.counter(Counter::LateEvidence)?,
                last_verdict: LastVerdict::read(store, &now)?,
                now,
            })
        })
    }
}

impl SystemFacts {
    /// A file that is broken shows as the config's error.
    fn read(home: &Home) -> Option<SystemFacts> {
        let system = SystemConfig::load().ok()??;
        let overruled = system.overruled_in(&Config::read_text(home).unwrap_or_default());
        Some(SystemFacts { locked: system.locked().to_vec(), overruled, file: system.path })
    }
}

impl Payloads {
    fn read(store: &Store, spool: &Spool) -> Result<Payloads> {
        Ok(Payloads {
            spooled: spool.count_payloads(&Progress::from_text(&store.spool_progress()?))?,
            turned_away: spool.refused(),
            received: store.counter(Counter::PayloadsReceived)?,
            stored: store.counter(Counter::PayloadsStored)?,
            settling: store.held_payloads()?,
            dropped: store.counters(CounterGroup::PayloadsDropped)?,
            unparsed: store.counter(Counter::Unparsed)?,
        })
    }
}

impl Records {
    fn read(store: &Store) -> Result<Records> {
        let total = store.counter(Counter::Records)?;
        let expired = store.counter(Counter::RecordsExpired)? + store.forgotten_rows()?;
        Ok(Records {
            total,
            kept: total - expired,
            expired,
            lost: Some(store.counter(Counter::RecordsLost)?).filter(|count| *count > 0),
            forgotten: Some(store.counter(Counter::RecordsForgotten)?).filter(|count| *count > 0),
        })
    }
}

impl CaptureFacts {
    fn read(store: &Store, config: &Config) -> Result<CaptureFacts> {
        Ok(CaptureFacts {
            rules: config.capture.clone(),
            sessions_left_out: store.counter(Counter::SessionsLeftOut)?,
            native_left_out: store.counter(Counter::NativeLeftOut)?,
            native_unplaced: store.counter(Counter::NativeUnplaced)?,
            native_waiting: store.unplaced_items()?,
        })
    }
}

impl LastVerdict {
    fn read(store: &Store, now: &Headline) -> Result<Option<LastVerdict>> {
        let Some(row) = store.latest(Kind::Verdict, 1)?.pop() else { return Ok(None) };
        let record = row.record;
        let was = record.str(Field::Verdict).to_owned();
        let has_expired = time::now() - record.time > record.span_of(Field::ValidForMs);
        let is_outdated =
            record.str(Field::Scope) == Scope::Pipeline.name() && !now.last_check_holds;
        Ok(Some(LastVerdict {
            verdict: if has_expired || is_outdated { Verdict::Stale.name() } else { was.clone() },
            was,
            scope: record.str(Field::Scope).to_owned(),
            at: record.time,
        }))
    }
}
