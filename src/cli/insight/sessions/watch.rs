//! Follows the sessions for `sessions --watch`.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use crate::cli::output::{self, or_dash};
use crate::enrich::redact::printable;
use crate::insight::findings;
use crate::insight::sessions::{self, Choice, Session, Sort, State};
use crate::model::record::Field;
use crate::model::record::time::{self, Nanos};
use crate::store::{SessionName, SessionRow, Store, control};
use crate::system::config::{Config, Prices};
use crate::system::home::Home;

const LINE_INTERVAL: Duration = Duration::from_millis(200);
const FRAME_INTERVAL: Duration = Duration::from_secs(1);
/// A look that takes long is followed by a pause this many times as long.
const REST_FACTOR: u32 = 5;
/// A terminal that knows the first and the last of these shows a frame only once it is whole.
/// The first line is erased apart, because tmux keeps each screen that is erased from its top.
const BEGIN_FRAME: &str = "\x1b[?2026h\x1b[2;1H\x1b[J\x1b[H\x1b[K";
const END_FRAME: &str = "\x1b[?2026l";

pub struct Watch<'a> {
    home: &'a Home,
    prices: Arc<Prices>,
}

/// A session's state, and the start of its wait, by which one wait differs from the next.
#[derive(PartialEq)]
struct Standing {
    state: String,
    waits_since: Option<Nanos>,
}

type Standings = HashMap<SessionName, Standing>;

#[derive(Serialize)]
struct Change<'a> {
    /// When the change was seen.
    time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_state: Option<&'a str>,
    #[serde(flatten)]
    session: Session,
}

impl<'a> Watch<'a> {
    pub fn new(home: &'a Home, config: &Config) -> Self {
        Watch { home, prices: Prices::with_overrides(&config.prices).into() }
    }

    /// Draws a frame each second, for its clocks. The list is read again only when it may differ.
    pub fn redraw<T>(
        &self,
        list: impl Fn(&Store) -> Result<T>,
        draw: impl Fn(&T) -> Result<()>,
    ) -> Result<()> {
        let mut latest = None;
        self.repeat(FRAME_INTERVAL, |store| {
            let version = (store.last_id()?, standings(store)?);
            let listing = match latest.take() {
                Some((listed, listing)) if listed == version => listing,
                _ => list(store)?,
            };
            let mut terminal = std::io::stdout();
            write!(terminal, "{BEGIN_FRAME}")?;
            draw(&listing)?;
            write!(terminal, "{END_FRAME}")?;
            latest = Some((version, listing));
            Ok(terminal.flush()?)
        })
    }

    /// Prints the sessions that have not stopped, and then each that changes. One that leaves the
    /// chosen states is printed too, so that a reader knows that its wait is over.
    pub fn print_changes(&self, choice: Choice, as_json: bool) -> Result<()> {
        let mut known: Option<Standings> = None;
        self.repeat(LINE_INTERVAL, |store| {
            let present = standings(store)?;
            let mut changes = Vec::new();
            for (name, now) in &present {
                let before = known.as_ref().and_then(|known| known.get(name));
                let is_news = before.map_or(!now.is_over(), |before| before != now);
                let previous_state = before.map(|before| before.state.as_str());
                let mut states = previous_state.into_iter().chain([now.state.as_str()]);
                if is_news
                    && states.any(|state| choice.admits_state(state))
                    && let Some(session) = if_chosen(store, choice, name)?
                {
                    changes.push(Change {
                        time: time::to_rfc3339(time::now()),
                        previous_state,
                        session,
                    });
                }
            }
            changes.sort_by(|left, right| left.session.last_time.cmp(&right.session.last_time));
            for change in changes {
                let line =
                    if as_json { serde_json::to_string(&change)? } else { change.in_words() };
                output::stream(&line)?;
            }
            known = Some(present);
            Ok(())
        })
    }

    /// The store is opened anew each time, because it may not have existed when this began.
    fn repeat(&self, interval: Duration, mut look: impl FnMut(&Store) -> Result<()>) -> Result<()> {
        loop {
            let started = Instant::now();
            let mut store = Store::open(&self.home.store_file())?;
            store.prices = Some(self.prices.clone());
            store.snapshot(|| look(&store))?;
            control::report_skipped(self.home, &store);
            drop(store);
            std::thread::sleep(interval.max(started.elapsed() * REST_FACTOR));
        }
    }
}

impl Standing {
    fn is_over(&self) -> bool {
        State::Stopped.is(&self.state) || State::Verified.is(&self.state)
    }
}

fn standings(store: &Store) -> Result<Standings> {
    let standing = |SessionRow { session_id, agent_tool, state, wait, .. }| {
        let waits_since = wait.map(|wait| wait.time);
        (SessionName { session_id, agent_tool }, Standing { state, waits_since })
    };
    Ok(store.recent_sessions()?.into_iter().map(standing).collect())
}

/// The session, if it meets all of the choice but its states.
fn if_chosen(store: &Store, choice: Choice, name: &SessionName) -> Result<Option<Session>> {
    let filter = choice.filter.clone().with(Field::SessionId, &name.session_id);
    let filter = filter.with(Field::AgentTool, &name.agent_tool);
    Ok(sessions::list(store, &filter, Sort::Last, 0..1, findings::waste_by_session)?.sessions.pop())
}

impl Change<'_> {
    fn in_words(self) -> String {
        let Session { short_id, state, agent_tool, project, title, waits_for, .. } = self.session;
        let about = waits_for.map(|wait| format!("needs {}", wait.need())).or(title);
        let (time, project, about) = (output::local(&self.time), or_dash(project), or_dash(about));
        printable(&format!("{time}  {short_id}  {state:8}  {agent_tool:11}  {project}  {about}"))
            .into_owned()
    }
}
