//! Runs the command `sessions`.

mod table;
mod watch;

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;

use super::figures::period;
use crate::cli::Selection;
use crate::cli::output::{self, prose, say};
use crate::insight::sessions::{self, Choice, Matches, Session, Sort, Wait, Where};
use crate::insight::{self, findings};
use crate::model::record::Filter;
use crate::store::{Store, control};
use crate::system::home::Home;
use table::age_of;
use watch::Watch;

const SHOWN_BY_DEFAULT: usize = 20;

#[derive(Args)]
#[command(after_help = "\
Sessions that wait for you come first, whatever the period. Figures cover each session as a whole.

--where also takes a state: waiting (for a permission or an answer), running, idle (for the next prompt), stopped or \
verified.

Examples:
  hooktel sessions
  hooktel sessions --watch --where state=waiting,idle
  hooktel sessions --since monday --sort cost
  hooktel sessions --sort waste
  hooktel sessions --where fate=discarded --sort cost
  hooktel sessions --where commit=9fceb02
  hooktel sessions --search 'tax rounding' --where project=shop")]
pub struct Sessions {
    #[command(flatten)]
    selection: Selection<Where>,
    /// Only sessions with all these words in their title, prompts, project or branch
    #[arg(long, value_name = "WORDS", num_args = 1..)]
    search: Vec<String>,
    /// Put the sessions with the most of this first
    #[arg(long, default_value = "last")]
    sort: Sort,
    /// Only the first N [default: 20, or all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Follow the sessions: redraw the table on a terminal, or else print a line for each change
    #[arg(long, short, conflicts_with = "until")]
    watch: bool,
    /// Print JSON; with --watch, one line for each change
    #[arg(long)]
    json: bool,
}

impl Sessions {
    pub fn run(self, home: &Home) -> Result<()> {
        let store = control::open_store(home)?;
        let Selection { since, until, conditions } = self.selection;
        let (conditions, states) = Where::split(conditions);
        let search = (!self.search.is_empty()).then(|| self.search.join(" "));
        let mut filter = Filter::from(Selection { since, until, conditions });
        filter.search = search;
        let filter = insight::resolve(&store, filter)?;
        let choice = Choice { filter: &filter, states: &states };
        let limit = self.limit.unwrap_or(if self.json { usize::MAX } else { SHOWN_BY_DEFAULT });
        let list = |store: &Store| {
            let Matches { sessions, total } =
                sessions::list(store, choice, self.sort, 0..limit, findings::waste_by_session)?
                    .with_fates(store)?;
            Ok(Listing { sessions, total, sort: self.sort, period: period(store, &filter)? })
        };
        if self.watch {
            let watch = Watch::new(home, &store.config);
            drop(store);
            if self.json || !std::io::stdout().is_terminal() {
                return watch.print_changes(choice, self.json);
            }
            return watch.redraw(list, Listing::draw);
        }
        let listing = store.snapshot(|| list(&store))?;
        let (shown, total) = (listing.sessions.len(), listing.total);
        let cut =
            format!("These are {shown} of {total} sessions. `--limit {total}` shows them all.");
        if self.json {
            if shown < total {
                eprintln!("{cut}");
            }
            return output::json(&listing.sessions);
        }
        if total == 0 && store.first_id()?.is_none() {
            return prose!("{}", insight::EMPTY_STORE);
        }
        listing.print(shown)?;
        if shown < total {
            prose!("\n{cut}")?;
        }
        Ok(())
    }
}

struct Listing {
    sessions: Vec<Session>,
    /// How many match, the unlisted included.
    total: usize,
    sort: Sort,
    period: String,
}

impl Listing {
    /// Prints the first `count` sessions, and what those wait for.
    fn print(&self, count: usize) -> Result<()> {
        if self.total == 0 {
            return say!("No session matches.");
        }
        let shown = &self.sessions[..count];
        prose!("{}\n", self.period)?;
        table::print(shown, self.sort)?;
        shown.iter().filter_map(wait_line).try_for_each(|line| say!("\n{line}"))
    }

    /// Prints as many sessions as the terminal has room for, so that the first do not scroll away.
    fn draw(&self) -> Result<()> {
        const OTHER_LINES: usize = 6;
        let size = terminal_size::terminal_size_of(std::io::stdout());
        let room = size.map_or(usize::MAX, |(_, height)| usize::from(height.0));
        let ends = self.sessions.iter().scan(OTHER_LINES, |lines, session| {
            *lines += 1 + wait_line(session).map_or(0, |line| 1 + line.lines().count());
            Some(*lines)
        });
        let (count, total) = (ends.take_while(|end| *end <= room).count(), self.total);
        self.print(count)?;
        let cut = (count < total).then(|| format!("These are {count} of {total} sessions. "));
        say!("\n{}Ctrl-C ends this.", cut.unwrap_or_default())
    }
}

fn wait_line(session: &Session) -> Option<String> {
    let wait = describe_wait(session.waits_for.as_ref()?);
    Some(output::wrapped(&format!("{} {wait}", session.short_id), "", "  "))
}

pub fn describe_wait(wait: &Wait) -> String {
    format!("has waited {} for {}", age_of(&wait.since), wait.need())
}
