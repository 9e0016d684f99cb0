//! Runs the real binary in throw-away homes, against servers on loopback.

mod access;
mod accidents;
mod alloy;
mod answers;
mod api;
mod bad_rows;
mod capture;
mod corpus;
mod cursor;
mod environment;
mod errors;
mod event_ids;
mod export;
// Its faults need `prlimit` and `/proc`, and a program that runs with a broken signature.
#[cfg(target_os = "linux")]
mod faults;
mod feedback_loop;
mod forget;
mod gateway;
mod grafana;
mod headline;
mod histories;
mod init;
mod init_agents;
mod insight;
mod keep_out;
mod kills;
mod layout;
mod memory;
mod older_histories;
mod other_agents;
mod prices;
mod privacy;
mod recordings;
mod reimport;
mod reused_ids;
mod routes;
mod scopes;
mod spool;
mod stock_exporter;
mod stored_format;
mod support;
mod tags;
mod understanding;
mod verdicts;
