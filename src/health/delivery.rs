//! Follows stored records onward, with a receipt for each step: to the page, to each backend, and
//! back from Loki.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::join_all;
use serde_json::Value;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::checks::{ACCEPTED_BY, ON_STREAM};
use super::read_back::{self, Followed};
use super::setup::Setup;
use super::verdict::{Boundary, Check, Receipt, State};
use crate::enrich::json::Lenient;
use crate::model::record::Field;
use crate::model::record::time::{self, MILLI, Nanos};
use crate::otlp::export::client;
use crate::store::control::{self, DaemonState, POLL, Request};
use crate::store::{Account, Refusal, Store, Stored, Stream};
use crate::system::config::{Installation, Signal, Verify};

/// How long an exporter that has failed once gets to recover before its failure is the receipt.
const SECOND_CHANCE: Duration = Duration::from_millis(600);

/// Follows `records`, which are in order of id and not empty.
pub fn follow(
    setup: &Setup,
    store: &Store,
    records: &[Stored],
    deadline: Instant,
) -> Result<Vec<Receipt>> {
    let installation = Installation::load_or_create(&setup.home)?;
    let asked_at = time::now();
    let daemon_state = control::ask(
        &setup.home,
        &Request::Retry,
        deadline.saturating_duration_since(Instant::now()),
    )
    .map(|response| response.daemon_state);
    let daemon_state = daemon_state.unwrap_or_else(|error| DaemonState {
        port_error: Some(format!("{error:#}")),
        ..DaemonState::default()
    });
    let last = records.last().context("there is no record to follow")?;
    let onward = async {
        let exporters = async {
            match &setup.config {
                Ok(config) => {
                    let config = &daemon_state.complete(config.clone());
                    let each = config.export.iter().map(|(name, exporter)| {
                        let following = Followed {
                            name,
                            exporter,
                            config,
                            installation: &installation,
                            records,
                            deadline,
                        };
                        async move { following.receipts(store, asked_at).await }
                    });
                    join_all(each)
                        .await
                        .into_iter()
                        .collect::<Result<Vec<_>>>()
                        .map(|receipts| receipts.concat())
                }
                Err(error) => Ok(vec![
                    Check(Boundary::Transport, "exporters", "")
                        .failed(format!("exports are stopped: {error:#}"), "mend the config"),
                ]),
            }
        };
        let (streamed, exported) =
            tokio::join!(on_stream(&daemon_state, &installation.token, last, deadline), exporters);
        Ok([vec![streamed], exported?].concat())
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(onward)
}

/// Does what the page does: it hears of news on a socket, and then asks for the record.
async fn on_stream(
    daemon_state: &DaemonState,
    token: &str,
    row: &Stored,
    deadline: Instant,
) -> Receipt {
    let Some(url) = &daemon_state.url else {
        let cause = daemon_state.port_error.clone().unwrap_or_default();
        return ON_STREAM.failed(
            cause,
            "the port is taken: free it, or run `hooktel init`, which picks another and rewires the agents",
        );
    };
    let id = row.id;
    let shown = async {
        let mut request =
            format!("{}/api/news", url.replacen("http", "ws", 1)).into_client_request()?;
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse()?);
        let (mut socket, _) = tokio_tungstenite::connect_async(request).await?;
        let news: Value =
            serde_json::from_slice(&socket.next().await.context("the news ended")??.into_data())?;
        ensure!(news.int("last_id") >= Some(id), "its news lack id {id}");
        let question = client::local()?.get(format!("{url}/api/event")).bearer_auth(token);
        let answer = question.query(&[("event_id", row.record.str(Field::EventId))]).send().await?;
        ensure!(answer.error_for_status()?.json::<Value>().await?["id"] == id, "it lacks id {id}");
        Ok(())
    };
    let page = daemon_state.drawn.map_or("no page has reported".to_owned(), |(id, at)| {
        format!("a page drew id {id} {} ago", time::spoken((time::now() - at) / MILLI))
    });
    match tokio::time::timeout_at(deadline.into(), shown)
        .await
        .unwrap_or_else(|_| Err(anyhow::anyhow!("no answer in time")))
    {
        Ok(()) => ON_STREAM.passed(format!("the page's routes at {url} have id {id}; {page}")),
        Err(error) => ON_STREAM.failed(
            format!("the page's routes at {url}: {error:#}"),
            "run `hooktel stop`; the next event starts a new daemon",
        ),
    }
}

impl Followed<'_> {
    async fn receipts(&self, store: &Store, asked_at: Nanos) -> Result<Vec<Receipt>> {
        let names = [ACCEPTED_BY, "read back from"].map(|verb| format!("{verb} {}", self.name));
        let accepted = Check(Boundary::Transport, &names[0], "that the backend kept it");
        let kept = Check(
            Boundary::Persistence,
            &names[1],
            "that it will be retained, or that a dashboard shows it",
        );
        if !self.exporter.signals.contains(&Signal::Logs) {
            let unproven = || {
                accepted.unproven("this exporter takes no logs, so there is no id to follow", None)
            };
            return Ok(vec![
                self.stuck_signal(store, asked_at, &accepted).await?.unwrap_or_else(unproven),
            ]);
        }
        let mut logs = self.acceptance(store, asked_at, &accepted).await?;
        if let Some(other) = self.config.exporter_with_same_address(self.name) {
            logs.fix.get_or_insert(format!(
                "the exporter {other} has the same address. Unless their headers name different \
                 tenants, remove one, or every record counts twice there"
            ));
        }
        let how = format!(
            "to prove it, give [export.{}.verify] a loki_url, with headers that may read",
            self.name
        );
        let kept = match &self.exporter.verify {
            _ if logs.state == State::Failed => {
                kept.unproven("not tried, since it was not accepted", None)
            }
            Verify::Loki(loki) => read_back::from_loki(self, loki, &kept).await,
            Verify::Flag(_) => kept
                .unproven("storage there is unproven: the config says verify = false", Some(how)),
            Verify::Unset => kept.failed(
                "this exporter has no read-back",
                format!("{how}; or accept that with verify = false"),
            ),
        };
        let stuck = if logs.state == State::Failed {
            None
        } else {
            self.stuck_signal(store, asked_at, &accepted).await?
        };
        Ok(vec![stuck.unwrap_or(logs), kept])
    }

    /// There is no use in waiting if the backend has asked to be left alone for longer than we
    /// have.
    fn held_past_deadline(
        &self,
        store: &Store,
        signal: Signal,
        check: &Check<'_>,
    ) -> Result<Option<Receipt>> {
        let url = self.exporter.shown_url(signal);
        let Some((until, reply)) = store.latest_hold(self.name, signal, &url)? else {
            return Ok(None);
        };
        let wait = until - time::now();
        if wait <= time::span(self.deadline.saturating_duration_since(Instant::now())) {
            return Ok(None);
        }
        let evidence = format!(
            "{url}: {}; it asked to be sent nothing for {} more",
            reply.message,
            time::spoken(wait / MILLI)
        );
        Ok(Some(check.failed(evidence, reply.fix.unwrap_or_default())))
    }

    /// The other signals have no id to follow, but fail if records wait behind a failed reply.
    async fn stuck_signal(
        &self,
        store: &Store,
        asked_at: Nanos,
        check: &Check<'_>,
    ) -> Result<Option<Receipt>> {
        let streams = crate::otlp::export::streams(self.config);
        let patience = Instant::now() + SECOND_CHANCE;
        loop {
            let (mut stuck, mut unanswered) = (None, false);
            let own = streams.iter().filter(|it| it.exporter == self.name).map(|it| &it.stream);
            for stream in own.filter(|stream| **stream != Stream::LOGS) {
                let Some(account) = store.account(self.name, *stream)?.filter(|it| it.pending > 0)
                else {
                    continue;
                };
                if let Some(held) = self.held_past_deadline(store, stream.signal, check)? {
                    return Ok(Some(held));
                }
                match account.last_reply {
                    Some(reply) if !reply.ok => {
                        stuck = stuck.or(Some((stream.name(), account.pending, reply)))
                    }
                    reply => unanswered |= reply.is_none_or(|reply| reply.time < asked_at),
                }
            }
            // An old failure may be mended, so its retry gets all the time there is.
            let retrying = stuck.as_ref().is_some_and(|(.., reply)| reply.time < asked_at);
            let undecided =
                retrying || (stuck.is_some() || unanswered) && Instant::now() < patience;
            if !undecided || Instant::now() >= self.deadline {
                return Ok(stuck.map(|(signal, pending, reply)| {
                    let evidence = format!(
                        "{} {signal}: {}; {pending} pending",
                        self.exporter.endpoint, reply.message
                    );
                    check.failed(
                        evidence,
                        reply.fix.unwrap_or_else(|| "see `hooktel status`".to_owned()),
                    )
                }));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn acceptance(
        &self,
        store: &Store,
        asked_at: Nanos,
        check: &Check<'_>,
    ) -> Result<Receipt> {
        let last_id = self.records[self.records.len() - 1].id;
        let mut give_up = self.deadline;
        loop {
            let account = store.account(self.name, Stream::LOGS)?.unwrap_or_default();
            if account.position >= last_id {
                return self.answered(store, account, check);
            }
            if let Some(held) = self.held_past_deadline(store, Signal::Logs, check)? {
                return Ok(held);
            }
            let has_failed_since =
                account.last_reply.as_ref().is_some_and(|it| !it.ok && it.time >= asked_at);
            give_up = match has_failed_since {
                true => give_up.min(Instant::now() + SECOND_CHANCE),
                false => self.deadline,
            };
            if Instant::now() >= give_up {
                let ahead = store.count_between(account.position, last_id - 1)?
                    - store.unsendable_between(account.position, last_id - 1)?;
                return Ok(self.unanswered(account, ahead, check));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// The receipt for records that the exporter has not reached. `ahead` others come before them.
    fn unanswered(&self, account: Account, ahead: i64, check: &Check<'_>) -> Receipt {
        let endpoint = &self.exporter.endpoint;
        let queue =
            if ahead > 0 { format!("; {ahead} records wait ahead of it") } else { String::new() };
        match account.last_reply.filter(|reply| !reply.ok) {
            Some(reply) => check.failed(
                format!("{endpoint}: {}{queue}", reply.message),
                reply.fix.unwrap_or_default(),
            ),
            None if ahead > 0 => check.failed(
                format!("not sent in time{queue}"),
                "let the backlog drain with `hooktel flush`, or raise --timeout",
            ),
            None => check.failed(
                format!("{endpoint} did not answer in time"),
                "check that the backend is reachable, or raise --timeout",
            ),
        }
    }

    /// The receipt for records that the exporter has passed.
    fn answered(&self, store: &Store, account: Account, check: &Check<'_>) -> Result<Receipt> {
        let endpoint = &self.exporter.endpoint;
        let is_ours = |refusal: &Refusal| {
            let ids = refusal.first_id..=refusal.last_id;
            refusal.stream == Stream::LOGS.name()
                && self.records.iter().any(|record| ids.contains(&record.id))
        };
        if let Some(refusal) = store.refusals(self.name)?.into_iter().find(is_ours) {
            let fix = account.last_reply.and_then(|reply| reply.fix);
            let fix = fix.as_deref().unwrap_or("the backend's own words say what it refuses");
            return Ok(check.failed(format!("{endpoint}: {}", refusal.message), fix));
        }
        if self.records[0].id <= account.start {
            return Ok(check.failed(
                "the exporter was added after these records, so it never sent them",
                "add it under a new name with backfill = true",
            ));
        }
        let success = account.last_reply.filter(|reply| reply.ok);
        let answer = success.map_or("with success".to_owned(), |reply| reply.message);
        Ok(check.passed(format!("{endpoint} answered {answer}")))
    }
}
