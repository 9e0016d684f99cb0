//! Reads a transcript's rows, each with the thread that it belongs to.

use anyhow::Result;

use crate::agents::kit::history::{self, Context, Head, Trouble};
use crate::daemon::import::families::Transcript;
use crate::daemon::import::thread::Thread;
use crate::enrich::classify::Classifier;
use crate::model::event::{Evidence, Learned, Place};
use crate::model::record::time::Nanos;

/// Where a row stands.
#[derive(Clone)]
pub struct Origin {
    pub thread: Thread,
    pub time: Nanos,
    pub may_be_running: bool,
}

pub struct Row<'a> {
    pub origin: &'a Origin,
    /// What it has in common with its copies in other files.
    pub identity: Option<i64>,
    pub evidence: Vec<Evidence>,
}

pub struct FileEnd {
    pub troubles: Vec<Trouble>,
    /// The working directories that the rows have named, in that order.
    pub folders: Vec<String>,
}

/// Gives each row to `take`, until that fails.
pub fn read(
    classifier: &Classifier,
    transcript: &Transcript,
    family: &[Transcript],
    mut take: impl FnMut(Row) -> Result<()>,
) -> Result<FileEnd> {
    let Transcript { file, head, may_be_running } = *transcript;
    let mut context = Context::for_import(&file.path, file.source.agent.tool, head);
    context.place.session.update(root_session(family, head));
    let mut as_written = Thread::default();
    let mut origin = Origin { thread: Thread::default(), time: 0, may_be_running };
    let mut outcome = Ok(());
    let mut take_row = |evidence, context: &Context| {
        if !as_written.is_at(&context.place) {
            as_written = Thread::at(&context.place);
            origin.thread = redacted_thread(classifier, &context.place);
        }
        origin.time = context.place.time;
        if outcome.is_ok() {
            outcome = take(Row { origin: &origin, identity: context.row_identity, evidence });
        }
    };
    let mut troubles = history::read_whole(file.format, classifier, &mut context, &mut take_row);
    if context.is_cut_short && !may_be_running {
        troubles.push(Trouble::UnreadableRow);
    }
    outcome.map(|()| FileEnd { troubles, folders: context.folders })
}

fn redacted_thread(classifier: &Classifier, place: &Place) -> Thread {
    let mut place = place.clone();
    classifier.privacy.clean_place(&mut place);
    Thread::at(&place)
}

/// The session of a subagent whose file names only the thread that started it.
fn root_session<'a>(family: &'a [Transcript], subagent: &'a Head) -> Option<&'a str> {
    let mut thread = subagent.parent_thread.as_deref()?;
    for _ in family {
        let parent = family.iter().find(|it| it.head.session_id.as_deref() == Some(thread));
        match parent.and_then(|parent| parent.head.parent_thread.as_deref()) {
            Some(grandparent) => thread = grandparent,
            None => break,
        }
    }
    Some(thread)
}
