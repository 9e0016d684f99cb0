//! Makes the notices that an agent waits.

use std::time::Duration;

use anyhow::Result;

use super::ledger::{Ledger, Occasion};
use super::notice::{About, NEWS_AGE, Notice, SessionFacts};
use crate::insight::sessions::{self, WaitKind};
use crate::model::record::Content;
use crate::model::record::time::{self, DAY, Nanos};
use crate::store::{SessionRow, Store};

pub struct UntoldWait {
    /// When it will have lasted long enough.
    pub due: Nanos,
    since: Nanos,
    occasion: Occasion,
    row: SessionRow,
}

pub fn first_untold(
    store: &Store,
    after: Duration,
    ledger: &Ledger,
    now: Nanos,
) -> Result<Option<UntoldWait>> {
    let untold = |row: SessionRow| {
        let since = row.wait.as_ref()?.time;
        let due = since.saturating_add(time::span(after));
        let names = [row.agent_tool.as_str(), &row.session_id, &since.to_string()];
        let occasion = Occasion::new(&names, since.saturating_add(DAY));
        // A wait from a clock that was ahead must not keep the daemon from leaving.
        let is_news = now - NEWS_AGE <= due && since <= now + NEWS_AGE;
        (is_news && !ledger.has(occasion)).then_some(UntoldWait { due, since, occasion, row })
    };
    Ok(store.recent_sessions()?.into_iter().filter_map(untold).min_by_key(|wait| wait.due))
}

impl UntoldWait {
    pub fn into_notice(self, store: &Store, level: Content) -> Result<Notice> {
        let mut session = sessions::summary_of(store, self.row)?;
        let mut asked = session.waits_for.take();
        if let Some(asked) = &mut asked {
            asked.summary.take_if(|_| level == Content::Metadata);
        }
        let session = SessionFacts::of(session, level);
        let message = match (&asked, &session.session_title) {
            (Some(asked), _) => format!("It needs {}", asked.need()),
            (None, Some(title)) => format!("It has ended its turn: {title}"),
            (None, None) => "It has ended its turn.".to_owned(),
        };
        let since = time::to_rfc3339(self.since);
        let about = match asked.map(|asked| (asked.kind, asked)) {
            Some((WaitKind::Permission, waits_for)) => About::Permission { since, waits_for },
            Some((WaitKind::Question, waits_for)) => About::Question { since, waits_for },
            None => About::Prompt { since },
        };
        let title = format!("{} waits for you", session.worker());
        Ok(Notice { about, title, message, session: Some(session), occasion: self.occasion })
    }
}
