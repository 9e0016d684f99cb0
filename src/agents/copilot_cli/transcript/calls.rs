//! Reads the rows of tool calls, and of their waits for permission.

use semver::Version;
use serde::{Deserialize, Serialize};

use super::Reader;
use crate::agents::copilot_cli::tools::{Call, QUESTIONS, WORDING, Work, deny, printed};
use crate::agents::kit::history::timing::{Asking, call_duration};
use crate::agents::kit::shapes::HasText;
use crate::enrich::json::{self, Lenient};
use crate::enrich::shell::checks::Checks;
use crate::model::event::{CallAccount, Certainty, Ending, Evidence, Learned};
use crate::model::record::time::Nanos;
use crate::model::record::{EventId, Outcome, Source};
use crate::system::queue::{remember, take_first};

/// The oldest version that has been seen to write the rows of a wait.
pub const SHOWS_WAITS_FROM: Version = Version::new(1, 0, 40);

/// A call whose result has not come yet.
#[derive(Serialize, Deserialize)]
pub struct OpenCall {
    id_hash: i64,
    work: Work,
    /// When it began, or when it was allowed to.
    started: Nanos,
    is_question: bool,
    #[serde(default, skip_serializing_if = "Checks::is_empty")]
    checks: Checks,
}

fn hash_of(id: &str) -> i64 {
    EventId::derived(&[id]).head()
}

impl Reader<'_> {
    pub(super) fn start_call(&mut self) {
        let data = self.data;
        let Some((id, name)) = data.tool_call_id.get().zip(data.tool_name.get()) else {
            return self.evidence.push(Evidence::NotUnderstood("call without id or name".into()));
        };
        let server = data.mcp_config_server_name.get().or(data.mcp_server_name.get());
        let call = Call { name, input: &data.arguments, mcp: server.zip(data.mcp_tool_name.get()) };
        let mut account = CallAccount::start(&self.place, id);
        account.place.model.update(data.model.get());
        call.describe(self.classifier, &mut account);
        let open = OpenCall {
            id_hash: hash_of(id),
            work: call.work(self.classifier),
            started: self.place.time,
            is_question: QUESTIONS.contains(&name),
            checks: call.checks(self.classifier),
        };
        self.memory.open_calls.retain(|earlier| earlier.id_hash != open.id_hash);
        remember(&mut self.memory.open_calls, open);
        let input = self.classifier.input_hash(call.input);
        self.evidence.push(self.context.call_start(account, input));
    }

    pub(super) fn start_wait(&mut self) {
        if let Some(id) = self.data.permission_request.tool_call_id.get() {
            self.evidence.push(self.context.wait_start(&self.place, id));
        }
    }

    pub(super) fn end_wait(&mut self) {
        let Some(id) = self.data.tool_call_id.get() else { return };
        let at = self.place.time;
        for call in self.memory.open_calls.iter_mut().filter(|call| call.id_hash == hash_of(id)) {
            call.started = at;
        }
        self.evidence.push(Evidence::PermissionAnswered { call: id.into(), at });
    }

    /// The end of a background command is a result of its own, under an id that no call has.
    pub(super) fn end_call(&mut self) {
        let (classifier, data) = (self.classifier, self.data);
        let id = data.tool_call_id.str();
        let is_its_own = |call: &OpenCall| call.id_hash == hash_of(id);
        let Some(call) = take_first(&mut self.memory.open_calls, is_its_own) else { return };
        let mut account = CallAccount::end(&self.place, id, Source::Transcript);
        let error = json::first_text(&data.error);
        match data.error.text("code") {
            _ if data.success.is_set() => {
                let exit_code = data.shell_execution.exit_code.int();
                let text = data.result.text();
                call.work.close(classifier, &mut account, text, exit_code);
                classifier.judge_checks(&mut account, &call.checks, printed(text));
            }
            Some("denied" | "rejected") => deny(classifier, &mut account, error),
            // A resume writes this for a call that was running when the run before it was killed.
            Some("interrupted") => {
                account.close_with(Outcome::Abandoned);
                account.place.time = call.started;
            }
            _ => classifier.fail_call(&WORDING, &mut account, error, None),
        }
        if self.context.replaying {
            let is_unattended = self.memory.shows_waits && !call.is_question;
            let asking = if is_unattended { Asking::RuledOut } else { Asking::Possible };
            // The earliest versions write one time for a call.
            let elapsed = Some(account.place.time - call.started).filter(|elapsed| *elapsed != 0);
            account.duration_ms = elapsed.and_then(|it| call_duration(it, asking));
        }
        let post_follows = account.outcome != Some(Outcome::Denied);
        let ending = Ending { call: account, certainty: Certainty::Stated, post_follows };
        self.evidence.push(Evidence::CallEnded(ending));
    }
}
