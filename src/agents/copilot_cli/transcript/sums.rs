//! Counts what a run used that no row of a single request has told.
//!
//! At its exit a run writes a sum for each model, which a compaction may have reset. A run that is
//! killed writes none. What is left then is the output of each reply, and the credits so far.

use std::collections::BTreeMap;

use super::Reader;
use super::counts::{Counts, credit_units, hash_of, set_credits};
use super::requests::Requests;
use super::run::Run;
use crate::model::event::{Evidence, Request, Tokens};
use crate::model::record::{Field, SUM_OF_REQUESTS};

fn add_to(totals: &mut BTreeMap<i64, Counts>, model: &str, counts: Counts) {
    let so_far = totals.entry(hash_of(model)).or_default();
    *so_far = so_far.plus(counts);
}

fn output_of(request: &Request) -> i64 {
    request.tokens.output.unwrap_or(0)
}

impl Requests {
    pub(super) fn count(&mut self, model: &str, counts: Counts) {
        add_to(&mut self.counted, model, counts);
    }

    pub(super) fn count_stored(&mut self, model: &str, counts: Counts) {
        add_to(&mut self.run.stored, model, counts);
        self.count(model, counts);
    }

    /// Some versions' sums run on across a resume, and others' start anew. The output of this run's
    /// replies shows which these do.
    fn do_sums_run_on(&self, sums: &[(&str, Counts)]) -> bool {
        let stated: i64 = sums.iter().map(|(_, counts)| counts.output).sum();
        let so_far: i64 = self.counted.values().map(|counts| counts.output).sum();
        let earlier = so_far - self.run.stored_output();
        let own = self.output_of_replies.max(self.run.stored_output());
        (stated - earlier - own).abs() < (stated - own).abs()
    }
}

impl Reader<'_> {
    pub(super) fn note_reply(&mut self) {
        let output = self.data.output_tokens.count();
        self.memory.requests.output_of_replies += output;
        if self.context.replaying && output > 0 && self.place.time >= self.memory.started {
            let mut reply = self.new_request(self.data.model.get());
            Counts { output, ..Counts::default() }.write_to(&mut reply);
            reply.tokens = Tokens { output: reply.tokens.output, ..Tokens::default() };
            reply.details.remove(&[Field::ContextTokens]);
            self.memory.requests.run.replies.push(reply);
        }
    }

    /// The credits since the checkpoint before are those of the replies between them together.
    pub(super) fn checkpoint(&mut self) {
        let run = &mut self.memory.requests.run;
        let total = credit_units(self.data.total_nano_aiu.float());
        let earlier = std::mem::replace(&mut run.credit_units, total);
        let since = run.replies.split_off(run.replies_before_checkpoint);
        let added = if total >= earlier { total - earlier } else { total };
        match since.last().filter(|_| added > 0) {
            Some(last) => {
                let mut sum = last.clone();
                sum.tokens.output = Some(since.iter().map(output_of).sum());
                if since.len() > 1 {
                    sum.details.set(Field::Trigger, SUM_OF_REQUESTS);
                }
                set_credits(&mut sum, added);
                run.replies.push(sum);
            }
            None => run.replies.extend(since),
        }
        run.replies_before_checkpoint = run.replies.len();
        run.replies_before_compaction = run.replies_before_compaction.min(run.replies.len());
    }

    pub(super) fn totals(&mut self) {
        let models = self.data.model_metrics.iter();
        let mut sums = Vec::from_iter(models.map(|(model, metrics)| {
            let credit_units = credit_units(metrics.total_nano_aiu.float());
            (model, Counts { credit_units, ..Counts::read(&metrics.usage) })
        }));
        let of_session = credit_units(self.data.total_nano_aiu.float());
        if let [(_, only @ Counts { credit_units: 0, .. })] = &mut sums[..] {
            only.credit_units = of_session;
        }
        let requests = &mut self.memory.requests;
        requests.run.credit_units = of_session;
        if requests.has_usage_records || self.data.accounting_snapshot.is_some() {
            let stated: i64 = sums.iter().map(|(_, counts)| counts.total()).sum();
            let tokens = stated + requests.of_compactions;
            requests.has_usage_records = true;
            self.evidence.push(Evidence::TokensStated { place: self.place.clone(), tokens });
            return self.end_run(0, 0);
        }
        let summed_output = self.report_sums(&sums);
        let run = &self.memory.requests.run;
        let may_lack =
            if sums.is_empty() { run.replies.len() } else { run.replies_before_compaction };
        self.end_run(summed_output, may_lack);
    }

    /// Reports what the sums have beyond the requests that are counted, and gives its output.
    fn report_sums(&mut self, sums: &[(&str, Counts)]) -> i64 {
        let requests = &self.memory.requests;
        let known =
            if requests.do_sums_run_on(sums) { &requests.counted } else { &requests.run.stored };
        let mut rests = Vec::from_iter(sums.iter().map(|(model, stated)| {
            (*model, stated.beyond(known.get(&hash_of(model)).copied().unwrap_or_default()))
        }));
        // The database can spell a model in another way, and then only the totals can be compared.
        if known.keys().any(|key| sums.iter().all(|(model, _)| hash_of(model) != *key)) {
            let stated = sums.iter().map(|(_, it)| *it).fold(Counts::default(), Counts::plus);
            let rest = stated.beyond(known.values().copied().fold(Counts::default(), Counts::plus));
            rests = Vec::from_iter(
                rests.iter().max_by_key(|(_, it)| it.total()).map(|it| (it.0, rest)),
            );
        }
        let mut output = 0;
        for (model, counts) in rests {
            if counts.total() == 0 {
                continue;
            }
            let mut request = self.new_request(Some(model));
            request.details.set(Field::Trigger, SUM_OF_REQUESTS);
            counts.write_to(&mut request);
            // It can span many turns.
            request.place.turn = None;
            self.memory.requests.count(model, counts);
            self.evidence.push(request.into());
            output += counts.output;
        }
        output
    }

    pub(super) fn end_run_without_sums(&mut self) {
        self.end_run(0, self.memory.requests.run.replies.len());
    }

    /// Reports those of the first `may_lack` replies whose output nothing else accounts for.
    fn end_run(&mut self, summed_output: i64, may_lack: usize) {
        let requests = &mut self.memory.requests;
        let next = Run { credit_units: requests.run.credit_units, ..Run::default() };
        let run = std::mem::replace(&mut requests.run, next);
        let mut accounted_for = summed_output + run.stored_output();
        let mut replies = run.replies;
        while accounted_for > 0
            && let Some(latest) = replies.pop()
        {
            accounted_for -= output_of(&latest);
        }
        replies.truncate(if requests.has_usage_records { 0 } else { may_lack });
        (requests.has_usage_records, requests.output_of_replies) = (false, 0);
        self.evidence.extend(replies.into_iter().map(Evidence::from));
    }
}
