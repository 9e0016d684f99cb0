//! Lets commands talk to the daemon, with one line of JSON each way over a socket in the state
//! folder.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use crate::system::config::{Config, Outline, Prices};
use crate::system::home::Home;

use crate::VERSION;
use crate::model::record::Record;
use crate::model::record::time::Nanos;
use crate::spool::{Spool, standby, wake};
use crate::store::{
    Extent, Revision, Risk, Store, Subject, TooNew, Unmigrated, UnreadableRow, Writer, sharing,
};
use crate::system::platform;

pub const PATIENCE: Duration = Duration::from_secs(30);
/// A salvage copies the whole store, and a migration may read all of it.
const REBUILD_PATIENCE: Duration = Duration::from_secs(20 * 60);
const STARTUP: Duration = Duration::from_secs(10);
pub const POLL: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Only answer, which gives the daemon's state.
    State,
    /// Store all that is in the spool now.
    Sync,
    /// Also settle what only waits for a second source, and make the exporters send at once.
    Flush {
        close_open_calls: bool,
        /// Settle only the session with this id.
        #[serde(default)]
        only: Option<String>,
    },
    /// Make the exporters send or retry at once.
    Retry,
    Append {
        records: Vec<Record>,
        note: Option<(String, String)>,
    },
    /// Store what an import has found, and correct what an earlier one has stored.
    Revise(Revision),
    /// Delete something from the store and its files.
    Forget(Subject),
    /// Put on record the rows that a command had to skip.
    CountUnreadable(Vec<UnreadableRow>),
    /// Say which of these folders the daemon cannot see.
    LookFor(Vec<(PathBuf, platform::FileIdentity)>),
    /// Make the store's own file hold everything, for whoever copies it.
    Checkpoint,
    /// Check the store, and salvage it if it is damaged.
    Repair,
    /// Make a code that opens the page once.
    PageCode,
    /// Read the tokens again, one of which has been replaced.
    ReloadTokens,
    Stop,
}

/// What only the running daemon knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DaemonState {
    pub pid: u32,
    pub version: String,
    /// Where it serves HTTP. A token goes only to this address, never to whatever else holds the
    /// configured port.
    pub url: Option<String>,
    pub port_error: Option<String>,
    pub store_error: Option<String>,
    pub config_error: Option<String>,
    /// The config is broken in such a way that it is not known which sessions to leave out.
    pub lacks_capture_rules: bool,
    /// Why the store's files may still hold bytes of what was forgotten.
    pub rewrite_error: Option<String>,
    /// Why the user's notifier cannot be run, or why it failed last time.
    pub notifier_error: Option<String>,
    /// How many payloads stay in the spool because the daemon may not read them.
    pub forbidden_payloads: usize,
    /// When it last could not open a transcript that is another user's or in another container.
    pub transcript_out_of_reach: Option<Nanos>,
    /// The exporter that a daemon in the foreground has from its environment, and that no file
    /// shows.
    pub environment_exporter: Option<Outline>,
    /// The last id that a page drew, and when it said so.
    pub drawn: Option<(i64, Nanos)>,
    /// Each exporter and stream whose backend is slow to answer the request that is in flight.
    pub unanswered: BTreeSet<(String, String)>,
}

impl DaemonState {
    pub fn spool_problem(&self) -> Option<String> {
        if self.lacks_capture_rules {
            let cause = "the config's [capture] rules cannot be read, so events wait in the spool";
            return Some(cause.to_owned());
        }
        let count = self.forbidden_payloads;
        (count > 0).then(|| {
            format!(
                "the daemon may not read {count} of the files in the spool, whose payloads wait there"
            )
        })
    }
    /// The config with the exporters that the daemon really has.
    pub fn complete(&self, mut config: Config) -> Config {
        config.export.extend(self.environment_exporter.as_ref().and_then(Outline::named_exporter));
        config
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Response {
    pub error: Option<String>,
    pub daemon_state: DaemonState,
    /// How many of the appended or imported records were new.
    pub added: usize,
    /// The folders that were looked for in vain.
    pub unseen: Vec<PathBuf>,
    pub page_code: Option<String>,
    pub forgotten: Extent,
}

fn exchange(home: &Home, request: &Request, timeout: Duration) -> std::io::Result<Response> {
    let mut socket = platform::connect_to_daemon(&home.control_socket(), timeout.max(POLL))?;
    socket.write_all(&[serde_json::to_vec(request)?, b"\n".to_vec()].concat())?;
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// The daemon's state, or `None` if none runs, or an error if one runs and is silent. It starts
/// none, but has an older one that it cannot understand give way.
pub fn daemon_state(home: &Home, timeout: Duration) -> Result<Option<DaemonState>> {
    match exchange(home, &Request::State, timeout) {
        Err(error) if platform::is_timeout(&error) => {
            bail!("{} does not answer", name(home))
        }
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Ok(Some(ask(home, &Request::State, PATIENCE)?.daemon_state))
        }
        answer => Ok(answer.ok().map(|response| response.daemon_state)),
    }
}

/// The daemon, with the process id that the user would need to end it.
fn name(home: &Home) -> String {
    let pid =
        std::fs::read_to_string(home.lock_file()).ok().and_then(|text| text.parse::<u32>().ok());
    pid.map_or("the daemon".to_owned(), |pid| format!("the daemon (process {pid})"))
}

/// Asks the daemon, starting one if need be. Every request is safe to repeat.
pub fn ask(home: &Home, request: &Request, timeout: Duration) -> Result<Response> {
    let (started, mut last_wake) = (Instant::now(), None::<Instant>);
    // A daemon answers only once it has migrated the store, so that time is not part of its start.
    let (mut is_migrating, mut starting_since) = (false, started);
    loop {
        let answer = exchange(home, request, timeout.saturating_sub(started.elapsed()));
        let is_silent = answer.as_ref().is_err_and(|it| it.kind() != ErrorKind::InvalidData);
        let may_yet_start = started.elapsed() < timeout && starting_since.elapsed() < STARTUP;
        match answer {
            // An older daemon may know neither the request nor the store's present format. A wake
            // makes it give way to this version.
            Ok(Response { daemon_state, .. })
                if wake::is_newer(VERSION, &daemon_state.version) && may_yet_start => {}
            Ok(Response { error: Some(error), .. }) => return Err(anyhow!(error)),
            Ok(response) => return Ok(response),
            Err(error) if platform::is_timeout(&error) => {
                bail!("{} did not answer in time; see {}", name(home), home.log_file().display())
            }
            Err(_) if may_yet_start => {}
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                bail!("{} is another version; run `hooktel stop` and try again", name(home))
            }
            Err(_) if is_migrating => bail!("{} is still migrating the store", name(home)),
            Err(_) => bail!("the daemon does not start; run `hooktel serve` to see why"),
        }
        if last_wake.is_none_or(|at| at.elapsed() > Duration::from_millis(250)) {
            is_migrating = match Store::open(&home.store_file()) {
                Err(error) if error.is::<TooNew>() => return Err(error),
                Err(error) if error.is::<Unmigrated>() => is_silent && is_running(home)?,
                _ => false,
            };
            if is_migrating {
                starting_since = Instant::now();
            }
            wake::send(home).with_context(|| {
                format!("cannot start the daemon in {}", home.state_dir.display())
            })?;
            if last_wake.is_some() && sharing::is_shared(&home.store_file()) {
                // Its socket is out of reach if the daemon runs on another host.
                platform::append_to_private_file(&home.handover_file())?;
            }
            last_wake = Some(Instant::now());
        }
        std::thread::sleep(POLL);
    }
}

/// Brings a store of an older format to the present one. Whatever else is wrong with a store shows
/// when it is opened.
pub fn migrate(home: &Home) -> Result<()> {
    let file = home.store_file();
    if !Store::open(&file).is_err_and(|error| error.is::<Unmigrated>()) {
        return Ok(());
    }
    eprintln!("hooktel: migrating the store to this version's format");
    let migrate = || match wake::try_lock(home)? {
        // A daemon would go on to export and to delete, which a mere question must not set off.
        Some(_lock) => Writer::open(&file)?.save_spare(&file),
        None => ask(home, &Request::Sync, REBUILD_PATIENCE).map(drop),
    };
    migrate().with_context(|| {
        format!("{} is of an older format, and migrating it takes free space and the right to write there", file.display())
    })
}

/// Has the daemon salvage a damaged store, and says what came of it.
pub fn repair(home: &Home) -> Result<String> {
    ask(home, &Request::Repair, REBUILD_PATIENCE).context("the store is damaged")?;
    let salvage = Store::open(&home.store_file())?.last_salvage()?;
    Ok(salvage.context("a read of the store failed, though it is whole")?.to_string())
}

/// The store, open for one question. When it is dropped, it tells the user what the answer lacks,
/// and of a backlog that is in danger.
pub struct Reading<'a> {
    home: &'a Home,
    store: Store,
    /// The settings by which the question is answered.
    pub config: Config,
}

impl std::ops::Deref for Reading<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        report_skipped(self.home, &self.store);
        if let Ok(Some(shortfall)) = self.store.take_shortfall() {
            eprintln!("{shortfall}");
        }
        let risks = self.store.backlogs_at_risk(self.config.store.max_size.as_u64());
        for risk in risks.unwrap_or_default() {
            eprintln!("hooktel: {risk}; {}", Risk::FIX);
        }
    }
}

/// Tells the user and the daemon of the rows that an answer had to leave out.
pub fn report_skipped(home: &Home, store: &Store) {
    let skipped = store.take_skipped();
    if !skipped.is_empty() {
        eprintln!(
            "hooktel: rows of the store that cannot be read were left out: {}",
            skipped.len()
        );
        let _ = ask(home, &Request::CountUnreadable(skipped), STARTUP);
    }
}

/// Opens the store for a question, having let the daemon store whatever was captured before it was
/// asked.
pub fn open_store(home: &Home) -> Result<Reading<'_>> {
    let open = || migrate(home).and_then(|()| Store::open(&home.store_file()));
    // The daemon also repairs a store that cannot be opened.
    let behind = open().is_err_and(|error| !error.is::<TooNew>())
        || Spool::of(home).has_payloads().unwrap_or(false);
    let sync = || match ask(home, &Request::Sync, PATIENCE) {
        Ok(response) => response.daemon_state.spool_problem(),
        Err(error) => Some(format!("{error:#}")),
    };
    if behind && let Some(problem) = sync() {
        eprintln!("hooktel: the newest events are not stored yet: {problem}");
    }
    let config = Config::load(home).unwrap_or_else(|_| Config::for_capture_only(home));
    let mut store = open()?;
    store.prices = Some(Prices::with_overrides(&config.prices).into());
    Ok(Reading { home, store, config })
}

pub fn is_running(home: &Home) -> Result<bool> {
    Ok(home.state_dir.exists() && wake::try_lock(home)?.is_none())
}

/// Stops the daemon and waits until it is gone. Says whether one ran.
pub fn stop(home: &Home) -> Result<bool> {
    let (started, mut ran) = (Instant::now(), false);
    standby::dismiss(home);
    while is_running(home)? {
        anyhow::ensure!(
            started.elapsed() < STARTUP,
            "{} does not stop; see {}",
            name(home),
            home.log_file().display()
        );
        ran = true;
        let is_out_of_reach = exchange(home, &Request::Stop, Duration::from_secs(1)).is_err();
        if is_out_of_reach && sharing::is_shared(&home.store_file()) {
            platform::append_to_private_file(&home.handover_file())?;
        }
        std::thread::sleep(POLL);
    }
    Ok(ran)
}
