//! Serves MCP on standard input and output, so that an agent can ask how its own work went. Its
//! tools only read.

mod conversations;
mod events;
mod lean;
mod paging;
mod questions;
mod schemas;

use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::tool::ToolCallContext;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{
    ErrorData, Json, RoleServer, ServerHandler, ServiceExt, tool, tool_handler, tool_router,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::VERSION;
use crate::agents::UserFolders;
use crate::agents::kit::install::{InstallRecord, project_root};
use crate::health::glance::Glance;
use crate::health::status::Status;
use crate::health::verdict::Verdict;
use crate::insight::budget::{self, Standing};
use crate::insight::compare::{self, Comparison};
use crate::insight::findings::{self, Evidence, Finding, Listed};
use crate::insight::permissions::{self, Permissions};
use crate::insight::replay::explanation::{Explanation, explain};
use crate::insight::report::{self, Grouping, Report};
use crate::insight::sessions::{self, Session};
use crate::insight::summary::{self, Summary};
use crate::insight::unused::{self, Unused};
use crate::insight::words::counted;
use crate::model::record::Filter;
use crate::store;
use crate::store::control;
use crate::system::home::Home;
use lean::{ALL_FIELDS, Lean};
use paging::{Answer, MAX_ROWS, Page};
use questions::{
    CompareQuestion, EventsQuestion, FindingsQuestion, ReportQuestion, Selection, SessionQuestion,
    SessionsQuestion,
};

const USUAL_SESSIONS: usize = 20;
const USUAL_ITEMS: usize = 8;
const USUAL_EXAMPLES: usize = 2;

#[derive(Serialize, JsonSchema)]
struct Health {
    daemon_running: bool,
    /// How the pipeline stands now: `failing`, `degraded`, `unchecked` or `healthy`.
    state: &'static str,
    /// The verdict of the last check of the pipeline, and never that of one run. It is "stale" once
    /// it has expired or the pipeline has changed, and absent if there never was one.
    verdict: Option<String>,
    /// Why the last pipeline check came out as it did.
    reason: Option<String>,
    records: i64,
    /// Payloads that wait to be stored, and those that were turned away.
    spooled: usize,
    turned_away: u64,
    /// What stops or slows capture or export now, and what a backend has lately refused.
    problems: Vec<String>,
}

/// Keeps a finding's most telling items and examples, and says if it had more items.
fn abridge(finding: &mut Finding, listed: Listed) -> Option<String> {
    let (items, how) = match listed {
        Listed::All => (MAX_ROWS, "a shorter period lists"),
        _ => {
            let Evidence { event_ids, session_ids, .. } = &mut finding.evidence;
            event_ids.drain(..event_ids.len().saturating_sub(USUAL_EXAMPLES));
            session_ids.truncate(USUAL_EXAMPLES);
            (USUAL_ITEMS, "`all` lists")
        }
    };
    let rest = finding.items.len().saturating_sub(items);
    finding.items.truncate(items);
    (rest > 0).then(|| format!("{} of {}, which {how}", counted(rest, "item"), finding.finding))
}

/// Brings the store up to date with the agents' histories.
pub type CatchUp = fn(&Home) -> Result<()>;

#[derive(Clone)]
struct Server {
    home: Home,
    catch_up: CatchUp,
    tools: ToolRouter<Server>,
}

impl Server {
    fn new(home: Home, catch_up: CatchUp) -> Server {
        let mut tools = Server::tool_router() + Server::conversation_tools();
        tools.map.values_mut().for_each(|route| schemas::adapt(&mut route.attr));
        Server { home, catch_up, tools }
    }

    async fn answer<T: Send + 'static>(
        &self,
        question: impl FnOnce(&control::Reading) -> Result<Answer<T>> + Send + 'static,
    ) -> Result<Json<Answer<T>>, String> {
        let (home, catch_up) = (self.home.clone(), self.catch_up);
        let answer = tokio::task::spawn_blocking(move || {
            let lag = catch_up(&home).err().map(|error| format!("{error:#}."));
            let answer = control::open_store(&home).and_then(|store| {
                let answer = store.snapshot(|| question(&store))?;
                let gaps = store.take_shortfall()?.into_iter().chain(lag);
                Ok(answer.lacking(gaps.reduce(|first, second| format!("{first} {second}"))))
            });
            match answer {
                Err(error) if store::is_corrupt(&error) => {
                    Err(anyhow!("{}. Ask again.", control::repair(&home)?))
                }
                answer => answer,
            }
        });
        let answer = answer.await.map_err(|error| error.to_string())?;
        answer.map(Json).map_err(|error| format!("{error:#}"))
    }
}

#[tool_router]
impl Server {
    /// Start here: who waits for the user, the spend of today, this week, this month and the last 30
    /// days, the three changes that would save most, and any trouble with capture or export.
    #[tool(annotations(read_only_hint = true))]
    async fn summary(&self) -> Result<Json<Answer<Summary>>, String> {
        let home = self.home.clone();
        self.answer(move |store| {
            let glance = Glance::take(&home, store)?;
            Ok(Answer::new(summary::summary(store, store.config.budget, glance)?, None))
        })
        .await
    }

    /// Tool calls, failures, durations, tokens and cost, grouped by fields or by time. Use it for
    /// "what did I spend this week" (by day, since monday), "which tool family failed most in the
    /// last hour" (by tool_type, since 1h) or "which MCP server dominated this session" (by
    /// mcp_server, where session_id=last). Covers all time unless `since` is given. Cost is in the
    /// rows that have model requests, which have no tool. Sort by time to get a day's or project's times.
    #[tool(annotations(read_only_hint = true))]
    async fn report(
        &self,
        Parameters(question): Parameters<ReportQuestion>,
    ) -> Result<Json<Answer<Report>>, String> {
        self.answer(move |store| {
            let mut page = Page::at(question.selection.cursor.as_deref(), MAX_ROWS)?;
            let by = question.by.iter().map(|name| name.parse().map_err(Error::msg::<String>));
            let by: Vec<Grouping> = by.collect::<Result<_>>()?;
            let filter = question.selection.filter(store, None)?;
            let mut report = report::report(store, &filter, &by, question.sort)?;
            page.keep(&mut report.rows);
            Ok(page.answer(report))
        })
        .await
    }

    /// One row for each session, with its state, title, project, branch, cost, failures and the fate
    /// of its code. Those that wait for the user come first, with what they wait for. Use it to find
    /// a session by words, or the one that cost most. `where` also takes "state=waiting",
    /// "fate=discarded", and "commit=HASH" for the sessions behind a commit.
    #[tool(annotations(read_only_hint = true))]
    async fn sessions(
        &self,
        Parameters(question): Parameters<SessionsQuestion>,
    ) -> Result<Json<Answer<Vec<Session>>>, String> {
        self.answer(move |store| {
            let SessionsQuestion { search, sort, limit, mut selection } = question;
            let states = sessions::StateCondition::take_from(&mut selection.r#where)?;
            let mut page = Page::at(selection.cursor.as_deref(), limit.unwrap_or(USUAL_SESSIONS))?;
            let filter = Filter { search, ..selection.filter(store, None)? };
            let listing = sessions::list(
                store,
                sessions::Choice { filter: &filter, states: &states },
                sort,
                page.rows.clone(),
                findings::waste_by_session,
            )?;
            page.note_length(listing.total);
            Ok(page.answer(listing.with_fates(store)?.sessions))
        })
        .await
    }

    /// Explains one run: where its time went, its slowest turns and calls, the turns with model
    /// retries, its busiest programs and servers, and whether trouble lay with the model, the tools
    /// or the orchestration.
    #[tool(annotations(read_only_hint = true))]
    async fn session(
        &self,
        Parameters(question): Parameters<SessionQuestion>,
    ) -> Result<Json<Answer<Explanation>>, String> {
        self.answer(move |store| {
            let mut page = Page::at(question.cursor.as_deref(), MAX_ROWS)?;
            let mut run = explain(store, question.session.as_deref().unwrap_or("last"))?;
            page.keep(&mut run.tools);
            page.keep(&mut run.context_jumps);
            page.keep(&mut run.cache_rewrites);
            Ok(page.answer(run))
        })
        .await
    }

    /// Permission prompts by command: how many, how long the agent waited, and the narrowest allow
    /// rule for those that were always granted and are known to be safe. Show a rule to the user;
    /// never apply one yourself.
    #[tool(annotations(read_only_hint = true))]
    async fn permissions(
        &self,
        Parameters(question): Parameters<Selection>,
    ) -> Result<Json<Answer<Permissions>>, String> {
        self.answer(move |store| {
            let mut page = Page::at(question.cursor.as_deref(), MAX_ROWS)?;
            let mut answer = permissions::permissions(store, &question.filter(store, None)?)?;
            page.keep(&mut answer.rows);
            Ok(page.answer(answer))
        })
        .await
    }

    /// The MCP servers, skills and subagents that are set up, for the user or for this project, and
    /// that no stored session has used.
    #[tool(annotations(read_only_hint = true))]
    async fn unused(
        &self,
        Parameters(question): Parameters<Selection>,
    ) -> Result<Json<Answer<Unused>>, String> {
        let folders = UserFolders::of_shell(&InstallRecord::load(&self.home));
        self.answer(move |store| {
            let mut page = Page::at(question.cursor.as_deref(), MAX_ROWS)?;
            let filter = question.filter(store, None)?;
            let mut answer = unused::unused(store, &filter, Some(&project_root()?), &folders)?;
            page.keep(&mut answer.unused);
            Ok(page.answer(answer))
        })
        .await
    }

    /// Today's spend against the user's budget, the sessions that are over theirs, and how much of
    /// a plan's limits is used.
    #[tool(annotations(read_only_hint = true))]
    async fn budget(&self) -> Result<Json<Answer<Standing>>, String> {
        self.answer(|store| Ok(Answer::new(budget::standing(store, store.config.budget)?, None)))
            .await
    }

    /// What was wasted and what to change, the most at stake first: cache misses, large results,
    /// needless round trips, lint rules, slow or missing checks, failures, waits and the user's
    /// corrections. Each has its evidence, what the change would have saved, and where one is known
    /// the line to paste. Show that line to the user; never apply it yourself. It also has the
    /// verdicts on recent changes to instructions, skills and MCP servers. Covers 7 days unless
    /// `since` is given.
    #[tool(annotations(read_only_hint = true))]
    async fn findings(
        &self,
        Parameters(FindingsQuestion { all, selection }): Parameters<FindingsQuestion>,
    ) -> Result<Json<Answer<Vec<Finding>>>, String> {
        self.answer(move |store| {
            let mut page = Page::at(selection.cursor.as_deref(), MAX_ROWS)?;
            let filter = selection.filter(store, Some("7d"))?;
            let listed = Listed::all_if(all);
            let mut found = findings::find(store, &filter, store.config.budget, listed)?;
            page.keep(&mut found.listed);
            let mut left_out = Vec::new();
            if selection.since.is_none() && found.listed.is_empty() {
                left_out.push("all before the last 7 days, which `since` reaches".to_owned());
            }
            if found.left_out > 0 {
                left_out.push(format!(
                    "{}, which `all` lists",
                    counted(found.left_out, "smaller finding")
                ));
            }
            left_out.extend(found.listed.iter_mut().filter_map(|it| abridge(it, listed)));
            Ok(page.answer(found.listed).leaving_out(left_out))
        })
        .await
    }

    /// Did a change help? Compares the periods before and after it, or the turns with and without a
    /// skill, or two models or agent versions. Weighs failures, cost per turn, checked turns and
    /// corrections, with confidence intervals, and says how much more work an open question needs.
    #[tool(annotations(read_only_hint = true))]
    async fn compare(
        &self,
        Parameters(question): Parameters<CompareQuestion>,
    ) -> Result<Json<Answer<Comparison>>, String> {
        self.answer(move |store| {
            let (selection, question) = question.parts()?;
            let filter = selection.filter(store, None)?;
            Ok(Answer::new(compare::answer(store, &filter, question)?, None))
        })
        .await
    }

    /// The latest stored records that match, oldest first. Use it to read the errors behind a
    /// number (where outcome=error) or a finding's evidence (where event_id=...). `next_cursor` leads
    /// to earlier ones.
    #[tool(annotations(read_only_hint = true))]
    async fn events(
        &self,
        Parameters(question): Parameters<EventsQuestion>,
    ) -> Result<Json<Answer<events::Events>>, String> {
        self.answer(move |store| events::page(store, &question)).await
    }

    /// Whether the other tools' answers can be trusted: the last verdict on the telemetry pipeline,
    /// and anything that holds up capture or export.
    #[tool(annotations(read_only_hint = true))]
    async fn health(&self) -> Result<Json<Answer<Health>>, String> {
        let home = self.home.clone();
        self.answer(move |store| {
            let status =
                Status::read(&home, store, control::daemon_state(&home, Duration::from_secs(2)))?;
            let now = status.now;
            let check = now.last_check;
            let holding = |verdict| if now.last_check_holds { verdict } else { Verdict::Stale };
            let health = Health {
                daemon_running: status.daemon.is_some(),
                state: now.state.into(),
                verdict: check.as_ref().map(|check| holding(check.verdict).name()),
                problems: now.problems.into_iter().map(|problem| problem.message).collect(),
                reason: check.map(|check| check.reason),
                records: status.records.kept,
                spooled: status.payloads.spooled,
                turned_away: status.payloads.turned_away,
            };
            Ok(Answer::new(health, None))
        })
        .await
    }
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Server {
    async fn call_tool(
        &self,
        mut request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.get_or_insert_default();
        let wants_all = serde_json::from_value(arguments.remove(ALL_FIELDS).unwrap_or_default())
            .map_err(|error| ErrorData::invalid_params(format!("{ALL_FIELDS}: {error}"), None))?;
        let lean = Lean::for_question(&request.name, arguments);
        let mut response = self.tools.call(ToolCallContext::new(self, request, context)).await?;
        if let (CallToolResponse::Complete(result), None | Some(false)) = (&mut response, wants_all)
        {
            lean.shorten(result);
        }
        Ok(response)
    }

    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hooktel", VERSION))
            .with_instructions("Evidence of what coding agents did on this machine. Start with `summary`, find a session with `search` or `sessions`, read it with `show`, and check a change with `compare`.")
    }
}

pub fn serve(home: Home, catch_up: CatchUp) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        Server::new(home, catch_up).serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    })
}
