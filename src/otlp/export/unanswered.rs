//! Tells the daemon's state of a request that a backend is slow to answer. The store learns of it
//! only when it times out, which can take minutes.

use std::time::Duration;

use tokio::sync::watch;

use crate::store::control::DaemonState;

const SLOW: Duration = Duration::from_secs(5);

/// Watches the requests of one exporter's stream.
pub struct Unanswered {
    pub daemon_state: watch::Sender<DaemonState>,
    pub exporter_and_stream: (String, String),
}

impl Unanswered {
    pub async fn watch<T>(&self, request: impl Future<Output = T>) -> T {
        let mut request = std::pin::pin!(request);
        if let Ok(answer) = tokio::time::timeout(SLOW, &mut request).await {
            return answer;
        }
        self.daemon_state.send_modify(|state| {
            state.unanswered.insert(self.exporter_and_stream.clone());
        });
        let answer = request.await;
        self.clear();
        answer
    }

    fn clear(&self) {
        self.daemon_state.send_if_modified(|it| it.unanswered.remove(&self.exporter_and_stream));
    }
}

/// A new config ends a sender in the middle of its request.
impl Drop for Unanswered {
    fn drop(&mut self) {
        self.clear();
    }
}
