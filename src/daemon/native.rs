//! Takes native telemetry: joins what it says to the sessions, and queues the rest for the
//! exporters.

use anyhow::Result;

use super::pipeline::Pipeline;
use crate::model::event::{Evidence, Learned, Place};
use crate::model::record::time;
use crate::otlp::Batch;
use crate::otlp::gateway::{self, Cumulative, Delivery, NativeEvent, Policy};
use crate::store::{Counter, NativeCount, SessionName};

impl Pipeline {
    pub fn take_native(&mut self, mut delivery: Delivery) -> Result<()> {
        self.drop_forgotten(&mut delivery);
        let Delivery { events, mut batch, received, digest, .. } = delivery;
        let is_same_thread = |one: &NativeEvent, next: &NativeEvent| {
            one.thread == next.thread && one.agent.tool == next.agent.tool
        };
        for of_one_thread in events.chunk_by(is_same_thread) {
            self.join_to_session(of_one_thread)?;
        }
        if let Batch::Metrics(metrics) = &mut batch {
            let cumulative = match &mut self.cumulative {
                Some(loaded) => loaded,
                None => self.cumulative.insert(Cumulative::load(&self.writer)?),
            };
            cumulative.convert(metrics, digest, &Policy::of(&self.config.gateway), &self.writer)?;
            batch.retain_resources(|_| true);
        }
        let signal = batch.signal();
        let dropped = received - batch.items();
        self.writer.count(Counter::Native(signal, NativeCount::Received), received as i64);
        self.writer.count(Counter::Native(signal, NativeCount::Dropped), dropped as i64);
        let mut pieces = Vec::new();
        gateway::in_pieces(batch, &mut pieces);
        for (items, body) in pieces {
            let is_queued = self.writer.queue_native(signal, items, &body)?;
            let fate = if is_queued { NativeCount::Queued } else { NativeCount::NoExporter };
            self.writer.count(Counter::Native(signal, fate), items as i64);
            self.has_news |= is_queued;
        }
        Ok(())
    }

    fn join_to_session(&mut self, events: &[NativeEvent]) -> Result<()> {
        let NativeEvent { agent, native, thread, version, .. } = &events[0];
        let mut place = Place { agent_tool: Some(agent.tool.into()), ..Place::default() };
        match self.writer.session_of_thread(thread)? {
            Some(session) => {
                place.session.update(Some(&session));
                place.subagent.update(Some(thread));
            }
            None => place.session.update(Some(thread)),
        }
        let mut evidence = Vec::new();
        if native.states_version {
            evidence.push(Evidence::Version(version.as_str().into()));
        }
        for event in events {
            place.time = event.time;
            evidence.extend((native.read)(&self.classifier, &event.attributes, &place));
        }
        evidence.iter_mut().for_each(|it| self.classifier.privacy.clean_evidence(it));
        let now = time::now();
        self.with_session(&SessionName::at(&place), |live, classifier| {
            live.follow_all(classifier, now, false);
            live.session.learn_native(evidence, now);
        })?;
        Ok(())
    }
}
