//! Sends the store's contents to OTLP backends.
//!
//! Each stream of each exporter is one task behind one cursor, with one request in flight. The
//! cursor moves only when the backend has answered, and the next request waits until that is
//! stored, unless Loki can be asked what it has.

mod answer;
mod attributes;
mod batch_size;
pub mod client;
mod destination;
mod large_batches;
mod lead_in;
mod logs;
mod loki;
pub mod metrics;
mod retry_after;
pub mod sampling;
mod sender;
mod source;
mod tagged;
mod traces;
mod transport;
mod unanswered;

use std::sync::Arc;

use opentelemetry_semantic_conventions::attribute::SERVICE_NAME;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use retry_after::SendNow;
pub use transport::safe_to_show;

use crate::agents;
use crate::otlp::resource::machine_attributes;
use crate::otlp::{Resource, attribute};
use crate::store::control::DaemonState;
use crate::store::{Handle, Stream, WantedStream};
use crate::system::config::{Config, Exporter, Signal};
use crate::system::home::Home;
use destination::Destination;
use unanswered::Unanswered;

fn takes(exporter: &Exporter, stream: Stream) -> bool {
    exporter.signals.contains(&stream.signal) && (exporter.native || !stream.native)
}

pub fn streams(config: &Config) -> Vec<WantedStream> {
    let mut wanted = Vec::new();
    for (name, exporter) in &config.export {
        for stream in Stream::all().filter(|stream| takes(exporter, *stream)) {
            wanted.push(WantedStream {
                exporter: name.clone(),
                stream,
                url: exporter.shown_url(stream.signal),
                backfills: exporter.backfill,
            });
        }
    }
    wanted
}

/// Starts the exporters. They run until the set is dropped; `send_now` makes each send or retry at
/// once.
pub fn start(
    home: &Home,
    config: &Arc<Config>,
    installation_id: &str,
    store: &Handle,
    send_now: &watch::Sender<SendNow>,
    daemon_state: &watch::Sender<DaemonState>,
) -> JoinSet<()> {
    let mut attributes = vec![attribute(SERVICE_NAME, agents::SERVICE_NAME)];
    attributes.extend(machine_attributes(&config.identity, installation_id));
    let mut tasks = JoinSet::new();
    for (name, exporter) in &config.export {
        let resource = Resource { attributes: attributes.clone(), ..Resource::default() };
        let destination = Arc::new(Destination {
            name: name.clone(),
            exporter: exporter.clone(),
            config: config.clone(),
            home: home.clone(),
            resource,
        });
        for signal in Signal::ALL {
            let transport = Arc::new(transport::Transport::new(exporter, signal, installation_id));
            let is_wanted = |stream: &Stream| stream.signal == signal && takes(exporter, *stream);
            for stream in Stream::all().filter(is_wanted) {
                let (destination, transport) = (destination.clone(), transport.clone());
                let unanswered = Unanswered {
                    daemon_state: daemon_state.clone(),
                    exporter_and_stream: (name.clone(), stream.name()),
                };
                let sender = sender::Sender::new(
                    destination,
                    stream,
                    transport,
                    store.clone(),
                    send_now.subscribe(),
                    unanswered,
                );
                tasks.spawn(sender.run());
            }
        }
    }
    tasks
}
