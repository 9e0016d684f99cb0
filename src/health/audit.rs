//! Gathers one real run's evidence: its delivery, its coverage and its deliverable. It judges none
//! of it.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::checks::{ON_STREAM, READ_BACK, STORED};
use super::outcome::Expectation;
use super::setup::Setup;
use super::verdict::{Awaited, Boundary, Check, Evidence, Receipt, Run, Scope};
use super::{configuration, coverage, delivery, sharing, understanding};
use crate::agents::{self, Agent};
use crate::model::record::time::{self, MILLI, Nanos};
use crate::model::record::{Content, Field, Filter, Record, Source};
use crate::store::control::{self, Request};
use crate::store::{Counter, Kind, Order, SessionName, Store, Stored};

pub fn examine(
    setup: &Setup,
    session: &str,
    expectations: &[Expectation],
    timeout: Duration,
    command_timeout: Duration,
) -> Result<Evidence> {
    let deadline = Instant::now() + timeout;
    let Captured { store, rows, flushed } = Captured::read(setup, session, deadline)?;
    let records: Vec<&Record> = rows.iter().map(|row| &row.record).collect();
    let Coverage { mut receipts, run, unjudged } = match agent_of(&records)? {
        Some(agent) => Coverage::of_run(setup, agent, &records),
        None => Coverage::of_no_run(setup, session),
    };
    receipts.extend(sharing::foreign_file(setup));
    match flushed {
        Ok(()) => {
            receipts.extend(sharing::transcripts_out_of_reach(setup));
            receipts.push(stored_receipt(&records, &store)?);
        }
        Err(error) => receipts.push(STORED.failed(format!("{error:#}"), "run `hooktel doctor`")),
    }
    receipts.extend(onward_receipts(setup, &store, &rows, deadline)?);
    receipts.push(coverage_receipt(&run, &unjudged));
    if let Some(record) = records.first() {
        receipts.extend(understanding::session_receipt(&store, &SessionName::of(record))?);
    }
    for expectation in expectations {
        receipts.push(expectation.check(run.stopped, Instant::now() + command_timeout));
    }
    Ok(Evidence {
        scope: Scope::Run,
        checked_at: time::now(),
        ttl: setup.manifest.ttl,
        hook_exit_code: None,
        receipts,
        run: Some(run),
    })
}

/// What has been captured of a session.
struct Captured {
    store: Store,
    rows: Vec<Stored>,
    /// Whether the daemon stored all that waited for this session.
    flushed: Result<()>,
}

impl Captured {
    fn read(setup: &Setup, session: &str, deadline: Instant) -> Result<Captured> {
        let flush = |session_id: &str| {
            let only = Some(session_id.to_owned());
            let request = Request::Flush { close_open_calls: false, only };
            let patience = deadline.saturating_duration_since(Instant::now());
            control::ask(&setup.home, &request, patience).map(drop)
        };
        // Which session is meant shows only once the spool is stored. Other sessions may still be
        // at work.
        let mut flushed = flush(session);
        let store = Store::open(&setup.home.store_file())?;
        let found = match session {
            "last" => store.last_session(true)?,
            _ => store.session(session)?,
        };
        let Some(found) = found else { return Ok(Captured { store, rows: Vec::new(), flushed }) };
        if found.session_id != session && flushed.is_ok() {
            flushed = flush(&found.session_id);
        }
        if store.forgotten()?.has_any_part_of(&found.session_id) {
            bail!(
                "a part of that session was forgotten, so what it lacks proves nothing; name another with --session"
            );
        }
        let rows = records_of(&store, &found.session_id)?;
        if rows.is_empty() && flushed.is_ok() {
            bail!("that session was imported, not captured, so it has no delivery to audit");
        }
        Ok(Captured { store, rows, flushed })
    }
}

fn agent_of(records: &[&Record]) -> Result<Option<&'static Agent>> {
    let Some(tool) = records.iter().find_map(|record| record.text(Field::AgentTool)) else {
        return Ok(None);
    };
    let Some(agent) = agents::named(tool) else {
        bail!(
            "that session is {tool}'s, whose events hooktel keeps but cannot audit; name another with --session"
        );
    };
    Ok(Some(agent))
}

/// What a run was set up to send, and what it still owes.
struct Coverage {
    receipts: Vec<Receipt>,
    run: Run,
    /// The required events for which nothing says when they are due.
    unjudged: Vec<String>,
}

impl Coverage {
    fn of_run(setup: &Setup, agent: &'static Agent, records: &[&Record]) -> Coverage {
        let configured = setup.configured(agent);
        let version = records.iter().rev().find_map(|record| record.text(Field::AgentVersion));
        let from = |source: Source| records.iter().any(|record| record.source() == Some(source));
        let receipt = match from(Source::Http) && !from(Source::Hook) {
            true => Check(Boundary::Configuration, "configured", "").unproven(
                "this run was posted over HTTP, by hooks that hooktel does not manage",
                None,
            ),
            false => configured.receipt(version, from(Source::Hook)),
        };
        Coverage {
            receipts: vec![receipt],
            run: coverage::assess(agent, records, &configured.needs, &setup.manifest.waits),
            unjudged: coverage::unjudged(agent, &configured.needs),
        }
    }

    /// A session that has left no record owes an event now.
    fn of_no_run(setup: &Setup, session: &str) -> Coverage {
        let configured = setup.agents_in_use();
        let receipts = match configured.is_empty() {
            true => vec![configuration::nothing_wired()],
            false => configured.iter().map(|agent| agent.receipt(None, false)).collect(),
        };
        let after = match session {
            "last" => "hooktel was set up".to_owned(),
            _ => format!("session {session:?} was expected"),
        };
        let awaited = vec![Awaited { event: "event".to_owned(), after, deadline: time::now() }];
        Coverage { receipts, run: Run { awaited, ..Run::default() }, unjudged: Vec::new() }
    }
}

fn stored_receipt(records: &[&Record], store: &Store) -> Result<Receipt> {
    let sent_times: Vec<Nanos> =
        records.iter().filter(|record| record.was_sent()).map(|record| record.time).collect();
    let Some(&last_sent) = sent_times.iter().max() else {
        return Ok(match store.counter(Counter::SessionsLeftOut)? {
            0 => STORED.unproven("the agent sent no event", None),
            _ => STORED.unproven(
                "the agent sent no event, or the config's [capture] rules left its session out",
                Some("see the rules in `hooktel status`".to_owned()),
            ),
        });
    };
    let passed = STORED.passed(format!("{} events from the agent are committed", sent_times.len()));
    // The run is as old as its last event, however fresh the other receipts are.
    Ok(Receipt { at: last_sent, ..passed })
}

fn onward_receipts(
    setup: &Setup,
    store: &Store,
    rows: &[Stored],
    deadline: Instant,
) -> Result<Vec<Receipt>> {
    let Some(first) = rows.first() else {
        let unproven = |check: Check| check.unproven("there is no record to follow", None);
        return Ok(vec![unproven(READ_BACK), unproven(ON_STREAM)]);
    };
    let session_id = first.record.str(Field::SessionId);
    let mut receipts =
        vec![READ_BACK.passed(format!("{} records of session {session_id}", rows.len()))];
    let mut by_id = rows.to_vec();
    by_id.sort_by_key(|row| row.id);
    receipts.extend(delivery::follow(setup, store, &by_id, deadline)?);
    Ok(receipts)
}

fn records_of(store: &Store, session_id: &str) -> Result<Vec<Stored>> {
    let mut rows = Vec::new();
    let captured = Filter::default().with(Field::SessionId, session_id).with(Field::Imported, "");
    store.select(&captured, &[], Order::OldestFirst, |mut row| {
        row.record.retain(|field| field.level() == Content::Metadata);
        if !Kind::of(&row.record).is_judgement() {
            rows.push(row);
        }
        ControlFlow::Continue(())
    })?;
    Ok(rows)
}

/// For people to read. The verdict judges the run's deadlines itself, by its own clock.
fn coverage_receipt(run: &Run, unjudged: &[String]) -> Receipt {
    let (check, now) = (
        Check(
            Boundary::Coverage,
            "coverage",
            "anything about events that the manifest does not require",
        ),
        time::now(),
    );
    let left = |deadline| {
        if deadline > now {
            format!("{} left", time::spoken((deadline - now) / MILLI))
        } else {
            "overdue".to_owned()
        }
    };
    let events = run
        .awaited
        .iter()
        .map(|it| format!("no {} after {} ({})", it.event, it.after, left(it.deadline)));
    let waits = run.waits.iter().map(|it| {
        format!(
            "{} waits for {} ({})",
            it.tool_name,
            it.owner.as_deref().unwrap_or("nobody"),
            left(it.deadline)
        )
    });
    let unjudged = (!unjudged.is_empty()).then(|| {
        format!("not judged, since nothing says when they are due: {}", unjudged.join(", "))
    });
    let open = events.chain(waits).chain(unjudged).collect::<Vec<_>>().join("; ");
    let overdue = run.awaited.iter().any(|it| it.deadline <= now)
        || run.waits.iter().any(|it| it.deadline <= now || it.owner.is_none());
    match open.is_empty() {
        true => check.passed("every required event that was due has come"),
        false if overdue => check.failed(
            open,
            "check matchers, hook trust and versions; answer the permission request, or give waits an owner",
        ),
        false => check.unproven(open, None),
    }
}
