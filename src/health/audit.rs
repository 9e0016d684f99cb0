//! One real run's evidence: its delivery, its coverage and its deliverable.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::checks::{ON_STREAM, READ_BACK, STORED};
use super::outcome::Expectation;
use super::setup::Setup;
use super::verdict::{Awaited, Boundary, Check, Evidence, Receipt, Run, Scope};
use super::{configuration, coverage, delivery, sharing, understanding};
use crate::agents;
use crate::control::{self, Request};
use crate::record::time::{self, MILLI};
use crate::record::{Content, Field, Filter, Record, Source, event_type};
use crate::store::{Order, SessionName, Store, Stored};

pub fn examine(
    setup: &Setup,
    session: &str,
    expectations: &[Expectation],
    timeout: Duration,
    command_timeout: Duration,
) -> Result<Evidence> {
    let deadline = Instant::now() + timeout;
    let settle = |session_id: &str| {
        let request = Request::Flush { close_open_calls: false, only: Some(session_id.to_owned()) };
        control::ask(&setup.home, &request, deadline.saturating_duration_since(Instant::now()))
    };
    // Which session is meant shows only once the spool is stored. Other sessions may still be at
    // work.
    let mut flushed = settle(session);
    let store = Store::open(&setup.home.store_file())?;
    let found = if session == "last" { store.last_session(true) } else { store.session(session) };
    let found = found?.map(|row| row.session_id);
    if let Some(session_id) = found.as_deref().filter(|id| *id != session)
        && flushed.is_ok()
    {
        flushed = settle(session_id);
    }
    let rows = found.as_deref().map(|id| records_of(&store, id)).transpose()?.unwrap_or_default();
    if rows.is_empty() && flushed.is_ok() && found.is_some() {
        bail!("that session was imported, not captured, so it has no delivery to audit");
    }
    let records: Vec<&Record> = rows.iter().map(|row| &row.record).collect();
    let tool = records.iter().find_map(|record| record.text(Field::AgentTool));
    if let Some(tool) = tool
        && agents::named(tool).is_none()
    {
        bail!(
            "that session is {tool}'s, whose events hooktel keeps but cannot audit; name another with --session"
        );
    }
    let (mut receipts, mut unjudged) = (Vec::new(), Vec::new());
    let run = match records.iter().find_map(|record| agents::named(record.str(Field::AgentTool))) {
        Some(agent) => {
            let configured = setup.configured(agent);
            let version = records.iter().rev().find_map(|record| record.text(Field::AgentVersion));
            let from =
                |source: Source| records.iter().any(|record| record.source() == Some(source));
            receipts.push(match from(Source::Http) && !from(Source::Hook) {
                true => Check(Boundary::Configuration, "configured", "").unproven(
                    "this run was posted over HTTP, by hooks that hooktel does not manage",
                    None,
                ),
                false => configured.receipt(version, from(Source::Hook)),
            });
            unjudged = coverage::unjudged(agent, &configured.needs);
            coverage::assess(agent, &records, &configured.needs, &setup.manifest.waits)
        }
        None => {
            let configured = setup.agents_in_use();
            receipts.extend(
                configured
                    .iter()
                    .map(|configured| configured.receipt(None, false))
                    .chain(configured.is_empty().then(configuration::nothing_wired)),
            );
            let after = if session == "last" {
                "hooktel was set up".to_owned()
            } else {
                format!("session {session:?} was expected")
            };
            Run {
                awaited: vec![Awaited { event: "event".to_owned(), after, deadline: time::now() }],
                ..Run::default()
            }
        }
    };
    receipts.extend(sharing::foreign_file(setup));
    if flushed.is_ok() {
        receipts.extend(sharing::transcripts_out_of_reach(setup));
    }
    let last_sent =
        records.iter().filter(|record| record.was_sent()).map(|record| record.time).max();
    receipts.push(match (flushed, last_sent) {
        (Err(error), _) => STORED.failed(format!("{error:#}"), "run `hooktel doctor`"),
        // The run is as old as its last event, however fresh the other receipts are.
        (_, Some(at)) => Receipt {
            at,
            ..STORED.passed(format!(
                "{} events from the agent are committed",
                records.iter().filter(|it| it.was_sent()).count()
            ))
        },
        (_, None) => STORED.unproven("the agent sent no event", None),
    });
    if rows.is_empty() {
        receipts.extend(
            [READ_BACK, ON_STREAM]
                .map(|check| check.unproven("there is no record to follow", None)),
        );
    } else {
        receipts.push(READ_BACK.passed(format!(
            "{} records of session {}",
            rows.len(),
            records[0].str(Field::SessionId)
        )));
        let mut by_id = rows.clone();
        by_id.sort_by_key(|row| row.id);
        receipts.extend(delivery::follow(setup, &store, &by_id, deadline)?);
    }
    receipts.push(coverage_receipt(&run, &unjudged));
    if let Some(record) = records.first() {
        receipts.extend(understanding::session_receipt(&store, &SessionName::of(record))?);
    }
    receipts.extend(
        expectations
            .iter()
            .map(|expectation| expectation.check(run.stopped, Instant::now() + command_timeout)),
    );
    Ok(Evidence {
        scope: Scope::Run,
        checked_at: time::now(),
        ttl: setup.manifest.ttl,
        hook_exit_code: None,
        receipts,
        run: Some(run),
    })
}

fn records_of(store: &Store, session_id: &str) -> Result<Vec<Stored>> {
    let mut rows = Vec::new();
    let captured = Filter::default().with(Field::SessionId, session_id).with(Field::Imported, "");
    store.select(&captured, &[], Order::OldestFirst, |mut row| {
        row.record.retain(|field| field.level() == Content::Metadata);
        rows.extend(
            (!matches!(row.record.event_type(), event_type::VERDICT | event_type::FINDING))
                .then_some(row),
        );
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
