//! Lays sessions out in a table, with as many columns as the terminal has room for.

use anyhow::Result;
use textwrap::core::display_width;

use crate::cli::insight::figures::cost;
use crate::cli::output::{self, Align, Left, Right, cents, or_dash, shortened};
use crate::insight::percent;
use crate::insight::sessions::{Session, Sort, Stake};
use crate::model::record::time::{self, spoken};
use crate::model::record::{Fate, TurnCheck};

const TITLE_WIDTH: usize = 60;
/// With less than this, a title no longer tells one session from another.
const LEAST_TITLE_WIDTH: usize = 20;
const NAME_WIDTH: usize = 24;
const GAP: usize = 2;

/// The title follows them all.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Column {
    Session,
    State,
    #[strum(serialize = "last event")]
    LastEvent,
    Agent,
    Project,
    Branch,
    Time,
    Calls,
    Failed,
    Checked,
    Fate,
    Cost,
    Waste,
}

impl Column {
    const USUAL: [Column; 12] = {
        use Column::*;
        [
            Session, State, LastEvent, Agent, Project, Branch, Time, Calls, Failed, Checked, Fate,
            Cost,
        ]
    };
    /// Those that give way to the title, in the order in which they do.
    const SPARE: [Column; 9] = {
        use Column::*;
        [Branch, Calls, Checked, Time, Failed, Agent, LastEvent, Fate, Project]
    };

    /// The figure that the question is about, unless it is only which session came last.
    fn asked_for(sort: Sort) -> Option<Column> {
        match sort {
            Sort::Last => None,
            Sort::Cost => Some(Column::Cost),
            Sort::Time => Some(Column::Time),
            Sort::Failures => Some(Column::Failed),
            Sort::Waste => Some(Column::Waste),
        }
    }

    fn align(self) -> Align {
        use Column::*;
        match self {
            Session | State | Agent | Project | Branch | Fate => Left,
            LastEvent | Time | Calls | Failed | Checked | Cost | Waste => Right,
        }
    }

    fn cell(self, session: &Session) -> String {
        let figures = &session.figures;
        match self {
            Column::Session => session.short_id.clone(),
            Column::State => session.state.clone(),
            Column::LastEvent => format!("{} ago", age_of(&session.last_time)),
            Column::Agent => session.agent_tool.clone(),
            Column::Project => text(&session.project, NAME_WIDTH),
            Column::Branch => text(&session.git_branch, NAME_WIDTH),
            Column::Time => or_dash((figures.work_ms() > 0).then(|| spoken(figures.work_ms()))),
            Column::Calls => figures.calls.to_string(),
            Column::Failed => figures.failures.to_string(),
            Column::Checked => checked(session),
            Column::Fate => fate(session),
            Column::Cost => cost(figures),
            Column::Waste => or_dash(session.waste.map(waste)),
        }
    }

    /// With the gap after it.
    fn width(self, sessions: &[Session]) -> usize {
        let cells =
            sessions.iter().map(|session| self.cell(session)).map(|cell| display_width(&cell));
        cells.fold(<&str>::from(self).len(), usize::max) + GAP
    }
}

/// Each session gets one line, so a title is cut where the terminal ends.
pub fn print(sessions: &[Session], sort: Sort) -> Result<()> {
    let room = output::width().unwrap_or(usize::MAX);
    let width_of = |column: Column| column.width(sessions);
    let columns = columns(sort, room, width_of);
    let rest = room.saturating_sub(columns.iter().copied().map(width_of).sum());
    let title_width = rest.clamp(LEAST_TITLE_WIDTH, TITLE_WIDTH);

    let headings = columns.iter().map(<&str>::from).chain(["title"]);
    let mut lines = vec![headings.map(str::to_owned).collect()];
    for session in sessions {
        let cells = columns.iter().map(|column| column.cell(session));
        lines.push(cells.chain([text(&session.title, title_width)]).collect());
    }
    let aligns = columns.into_iter().map(Column::align).chain([Left]);
    output::table("", &Vec::from_iter(aligns), &lines)
}

fn text(text: &Option<String>, width: usize) -> String {
    or_dash(text.as_ref().map(|it| shortened(it, width)))
}

/// The figure that was asked for follows the id, and never gives way.
fn columns(sort: Sort, room: usize, width_of: impl Fn(Column) -> usize) -> Vec<Column> {
    let asked_for = Column::asked_for(sort);
    let mut columns = Vec::from(Column::USUAL);
    columns.retain(|column| Some(*column) != asked_for);
    columns.splice(1..1, asked_for);
    for spare in Column::SPARE.into_iter().filter(|column| Some(*column) != asked_for) {
        let used: usize = columns.iter().map(|column| width_of(*column)).sum();
        if used + LEAST_TITLE_WIDTH > room {
            columns.retain(|column| *column != spare);
        }
    }
    columns
}

pub fn age_of(moment: &str) -> String {
    or_dash(
        time::from_rfc3339(moment).map(|then| spoken((time::now() - then).max(0) / time::MILLI)),
    )
}

/// How many of the turns that edited code ended checked, and whether the last was failing.
fn checked(session: &Session) -> String {
    let checks = session.turn_checks;
    let is_failing = session.turn_check == Some(TurnCheck::Failed.into());
    let remark = if is_failing { " failing" } else { "" };
    or_dash((checks.turns() > 0).then(|| format!("{}/{}{remark}", checks.passed, checks.turns())))
}

fn fate(session: &Session) -> String {
    match (session.fate, session.landed_share) {
        (Some(Fate::Landed), Some(share)) => format!("landed {}", percent(share)),
        (fate, _) => or_dash(fate.map(|it| <&str>::from(it).to_owned())),
    }
}

fn waste(stake: Stake) -> String {
    let time = (stake.ms > 0).then(|| spoken(stake.ms));
    let parts = Vec::from_iter((stake.usd > 0.0).then(|| cents(stake.usd)).into_iter().chain(time));
    or_dash((!parts.is_empty()).then(|| parts.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::Column::*;
    use super::*;

    #[test]
    fn the_figure_asked_for_comes_early_and_stays_when_others_give_way() {
        let at = |sort, room| columns(sort, room, |_| 12);
        assert_eq!(at(Sort::Last, 80), [Session, State, Project, Column::Fate, Cost]);
        assert_eq!(at(Sort::Cost, 80), [Session, Cost, State, Project, Column::Fate]);
        assert_eq!(at(Sort::Failures, 20), [Session, Failed, State, Cost]);
        assert_eq!(at(Sort::Waste, usize::MAX).len(), Column::USUAL.len() + 1);
    }
}
