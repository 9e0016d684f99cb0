//! Adds the conversation to a session's steps, and says how to take the session up again.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::Replay;
use super::steps::{Step, StepKind};
use crate::agents::HistoryPlaces;
use crate::enrich::classify::privacy::{MAX_LINE, Privacy};
use crate::insight::sessions;
use crate::insight::transcripts::{Index, Origin, Passage, Transcripts};
use crate::model::event::TextKind;
use crate::model::record::Record;
use crate::store::{SessionName, SessionRow, Store};
use crate::system::platform;

const GONE: &str = "The agent's history is gone or unreadable, so this is only what is stored.";
const KEPT_OUT: &str = "[capture] keeps this session out, so this is only what was stored before.";

#[derive(Debug, Serialize, JsonSchema)]
pub struct Retelling {
    #[serde(flatten)]
    pub replay: Replay,
    #[serde(flatten)]
    pub whereabouts: Whereabouts,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Whereabouts {
    /// Captured text: the folder in which the session began.
    pub folder: Option<String>,
    /// The shell command that resumes it. Show it to the user; never run it yourself.
    pub resume: Option<String>,
    /// Why prompts and replies may be short or missing.
    pub text_note: Option<String>,
}

/// `wanted` is a session's id, the start of one, or `last`.
pub fn retell(store: &Store, transcripts: &Transcripts, wanted: &str) -> Result<Retelling> {
    let session = sessions::find(store, wanted)?;
    let (session_id, agent_tool) = (session.session_id.clone(), session.agent_tool.clone());
    let stored = store.of_session(&SessionName { session_id, agent_tool }, &[])?;
    let (passages, whereabouts) = read_history(store, transcripts, &session, &stored)?;
    let records = super::records_of(store, &session)?;
    let mut replay = super::of_records(store, session, &records)?;
    let privacy = transcripts.privacy();
    add_texts(&mut replay.steps, &stored, &passages, privacy);
    add_replies(&mut replay.steps, &passages, privacy);
    Ok(Retelling { replay, whereabouts })
}

/// Gives the passages of the main thread.
fn read_history(
    store: &Store,
    transcripts: &Transcripts,
    session: &SessionRow,
    stored: &[Record],
) -> Result<(Vec<Passage>, Whereabouts)> {
    let nothing = |why: &str| {
        Ok((Vec::new(), Whereabouts { text_note: Some(why.to_owned()), ..Whereabouts::default() }))
    };
    if let Some(closed) = transcripts.closed {
        return nothing(closed.note());
    }
    let index = transcripts.index_of_one(store, session)?;
    if !index.has_main_thread(session) {
        return nothing(GONE);
    }
    let read = transcripts.read(&index, session, |_| false);
    let (began_in, trouble) = (read.folders.first().cloned(), read.trouble);
    let first_project = read.first_project();
    let Some(mut passages) = transcripts.admit(store, session, stored, read)? else {
        return nothing(KEPT_OUT);
    };
    passages.retain(|passage| passage.place.is_on_main_thread());
    // The project in which it began may be forgotten, and its path with it.
    let began_in = began_in.filter(|_| passages.iter().any(|it| it.place.project == first_project));
    let folder = began_in.as_deref().map(|it| transcripts.privacy().whole(it));
    let usable_folder = began_in.as_deref().filter(|_| began_in == folder);
    let whereabouts = Whereabouts {
        resume: resume_line(&transcripts.places, &index, session, usable_folder),
        folder,
        text_note: trouble
            .map(|it| format!("The agent's history could not be read in full: {}.", it.cause())),
    };
    Ok((passages, whereabouts))
}

fn resume_line(
    places: &HistoryPlaces,
    index: &Index,
    session: &SessionRow,
    folder: Option<&str>,
) -> Option<String> {
    // The agent would take any other id for an option.
    let id = Some(&session.session_id).filter(|id| !id.starts_with('-'))?;
    let main_threads = index.threads_of(session).filter(|thread| thread.is_main());
    let words = main_threads.map(|thread| &thread.file).find_map(|file| {
        let arguments = file.format.resume_arguments(&file.path, id)?;
        let prefix = places.prefix_to_reach(file.agent, &file.path).unwrap_or_default();
        Some([prefix, vec![file.agent.program.to_owned()], arguments].concat())
    })?;
    let command = platform::quote(&words).ok()?;
    match folder {
        Some(folder) => Some(format!("{} && {command}", platform::quote(&["cd", folder]).ok()?)),
        None => Some(command),
    }
}

/// Gives each prompt and reply the fullest text that there is of it.
fn add_texts(steps: &mut [Step], stored: &[Record], read: &[Passage], privacy: &Privacy) {
    let stored = Vec::from_iter(stored.iter().flat_map(Passage::all_stored_in));
    let mut texts = HashMap::default();
    for passage in read.iter().chain(&stored) {
        texts.entry((&passage.origin, passage.kind)).or_insert(&passage.text);
    }
    for step in steps {
        let kind = match step.kind {
            StepKind::Prompt => TextKind::Prompt,
            StepKind::Reply => TextKind::Reply,
            _ => continue,
        };
        step.text = texts.get(&(&step.origin, kind)).map(|text| privacy.whole(text));
    }
}

/// Hooks and histories go by different clocks, and some histories by none. So a reply is placed
/// between the steps that stand around it in its history, and only there by its time.
fn add_replies(steps: &mut Vec<Step>, passages: &[Passage], privacy: &Privacy) {
    let places: HashMap<&Origin, usize> = steps.iter().map(|step| &step.origin).zip(0..).collect();
    let place_of = |passage: &Passage| {
        let begins_step = matches!(passage.kind, TextKind::Prompt | TextKind::Input);
        places.get(&passage.origin).copied().filter(|_| begins_step)
    };
    let mut replies: HashMap<usize, Vec<&Passage>> = HashMap::default();
    let (mut earliest, mut told) = (0, HashSet::default());
    for (number, passage) in passages.iter().enumerate() {
        earliest = earliest.max(place_of(passage).map_or(0, |place| place + 1));
        if passage.kind == TextKind::Reply && told.insert(&passage.origin) {
            let next = passages[number..].iter().find_map(place_of).unwrap_or(steps.len());
            let between = &steps[earliest..next.max(earliest)];
            earliest += between.iter().take_while(|it| it.began < passage.place.time).count();
            replies.entry(earliest).or_default().push(passage);
        }
    }

    let mut stored = std::mem::take(steps).into_iter();
    let mut has_read_reply = false;
    for place in 0.. {
        for reply in replies.remove(&place).unwrap_or_default() {
            let began = steps.last().map_or(reply.place.time, |it| it.began.max(reply.place.time));
            let summary = privacy.redactor.line(&reply.text, MAX_LINE);
            steps.push(Step::of_reply(began, summary, privacy.whole(&reply.text)));
            has_read_reply = true;
        }
        let Some(step) = stored.next() else { break };
        has_read_reply &= step.kind != StepKind::Prompt;
        // The history has the whole of what the store has the start of.
        if step.kind != StepKind::Reply || !has_read_reply {
            steps.push(step);
        }
    }
}
