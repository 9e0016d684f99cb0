//! Holds the MCP tools that find and retell conversations.

use std::ops::ControlFlow;

use anyhow::{Context, Result};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{Json, tool, tool_router};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::Server;
use super::paging::{Answer, MAX_ROWS, Page};
use super::questions::Selection;
use crate::insight::replay::brief::Brief;
use crate::insight::replay::retelling::{Retelling, retell};
use crate::insight::search::{self, Hit, Query, Question};
use crate::insight::transcripts::Transcripts;
use crate::insight::words::counted;
use crate::insight::words::start_of;
use crate::model::event::TextKind;

const USUAL_HITS: usize = 20;
/// A pasted log would take a model's whole context.
const MAX_TEXT: usize = 8000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchQuestion {
    /// Words, and phrases in double quotes. A text must have all of them, in any order and any case.
    /// Without any, the hits are the records that meet `where`.
    #[serde(default)]
    query: String,
    /// Only in these kinds of text: title, prompt, reply, command, path, error, input or output.
    #[serde(default)]
    r#in: Vec<String>,
    /// Give all hits of each session, and not just three.
    #[serde(default)]
    all: bool,
    /// How many hits to return: 20 by default, 50 at most.
    limit: Option<usize>,
    #[serde(flatten)]
    selection: Selection,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ShowQuestion {
    /// A session's id, the start of one, or "last" (the default), which is usually the caller's
    /// own.
    session: Option<String>,
    /// Also give whole prompts and replies, each step's fields, what the money paid for, and the
    /// context's size over time. It takes several times the tokens.
    #[serde(default)]
    full: bool,
    /// The `next_cursor` of the answer before, to get the rest of its lists.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Shown {
    Brief(Box<Brief>),
    Full(Box<Retelling>),
}

#[tool_router(router = conversation_tools, vis = "pub(super)")]
impl Server {
    /// Finds words in the whole prompts, replies, commands, errors, paths and tool results of past
    /// sessions, newest first. `where` chooses the sessions, such as "files=src/tax.py" for those
    /// that edited a file, or "commit=1a2b3c4". Read a hit's session with `show`.
    #[tool(annotations(read_only_hint = true))]
    async fn search(
        &self,
        Parameters(asked): Parameters<SearchQuestion>,
    ) -> Result<Json<Answer<Vec<Hit>>>, String> {
        let home = self.home.clone();
        self.answer(move |store| {
            let length = asked.limit.unwrap_or(USUAL_HITS);
            let mut page = Page::at(asked.selection.cursor.as_deref(), length)?;
            let question = Question {
                query: Query::of_line(&asked.query)?,
                filter: asked.selection.filter(store, None)?,
                kinds: asked.r#in.iter().map(|word| kind_named(word)).collect::<Result<_>>()?,
                wants_all: asked.all,
            };
            let mut hits = Vec::new();
            let transcripts = Transcripts::open(&home, &store.config);
            let gaps = search::search(store, &transcripts, &question, |hit| {
                hits.push(hit);
                let has_more = hits.len() > page.rows.end;
                Ok(if has_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })?;
            page.keep(&mut hits);
            Ok(page.answer(hits).leaving_out(gaps))
        })
        .await
    }

    /// Retells one session: its prompts, the agent's replies and its calls in order, the files,
    /// commits and pull requests that it made, and the command that resumes it.
    #[tool(annotations(read_only_hint = true))]
    async fn show(
        &self,
        Parameters(asked): Parameters<ShowQuestion>,
    ) -> Result<Json<Answer<Shown>>, String> {
        let home = self.home.clone();
        self.answer(move |store| {
            let page = Page::at(asked.cursor.as_deref(), MAX_ROWS)?;
            let transcripts = Transcripts::open(&home, &store.config);
            let retelling =
                retell(store, &transcripts, asked.session.as_deref().unwrap_or("last"))?;
            Ok(if asked.full { in_full(retelling, page) } else { in_brief(retelling.into(), page) })
        })
        .await
    }
}

fn kind_named(word: &str) -> Result<TextKind> {
    word.parse().ok().with_context(|| format!("`in` takes {}", TextKind::VARIANTS.join(", ")))
}

fn in_brief(mut brief: Brief, mut page: Page) -> Answer<Shown> {
    page.keep(&mut brief.steps);
    page.keep(&mut brief.files);
    page.keep(&mut brief.commits);
    page.answer(Shown::Brief(brief.into()))
}

fn in_full(mut retelling: Retelling, mut page: Page) -> Answer<Shown> {
    let replay = &mut retelling.replay;
    page.keep(&mut replay.steps);
    page.keep(&mut replay.context.sizes);
    page.keep(&mut replay.context.jumps);
    page.keep(&mut replay.context.cache_rewrites);
    page.keep(&mut replay.changes.files);
    page.keep(&mut replay.changes.commits);
    let texts = replay.steps.iter_mut().filter_map(|step| step.text.as_mut());
    let mut cut = 0;
    for text in texts.filter(|text| text.chars().count() > MAX_TEXT) {
        *text = start_of(text, MAX_TEXT);
        cut += 1;
    }
    let left_out = (cut > 0)
        .then(|| format!("the end of {}, which `hooktel show` prints", counted(cut, "long text")));
    page.answer(Shown::Full(retelling.into())).leaving_out(Vec::from_iter(left_out))
}
