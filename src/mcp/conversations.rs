//! Holds the MCP tools that find and retell conversations.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{Json, tool, tool_router};

use super::Server;
use super::paging::{Answer, MAX_ROWS, Page};
use super::questions::SessionQuestion;
use crate::insight::replay::{self, Replay};

#[tool_router(router = conversation_tools, vis = "pub(super)")]
impl Server {
    /// Retells one session: its prompts, calls, subagents and compactions in order; what its
    /// money paid for; its context size over time, with the results that grew it most and cache rewrites; and the files,
    /// commits and pull requests that it made.
    #[tool(annotations(read_only_hint = true))]
    async fn show(
        &self,
        Parameters(question): Parameters<SessionQuestion>,
    ) -> Result<Json<Answer<Replay>>, String> {
        self.answer(move |store| {
            let mut page = Page::at(question.cursor.as_deref(), MAX_ROWS)?;
            let mut replay = replay::replay(store, question.session.as_deref().unwrap_or("last"))?;
            page.keep(&mut replay.steps);
            page.keep(&mut replay.context.sizes);
            page.keep(&mut replay.context.jumps);
            page.keep(&mut replay.context.cache_rewrites);
            page.keep(&mut replay.changes.files);
            page.keep(&mut replay.changes.commits);
            Ok(page.answer(replay))
        })
        .await
    }
}
