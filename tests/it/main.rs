//! Runs the real binary in throw-away homes, against servers on loopback.

mod access;
mod accidents;
mod api;
mod bad_rows;
mod capture;
mod corpus;
mod environment;
mod errors;
mod export;
mod faults;
mod gateway;
mod grafana;
mod init;
mod insight;
mod kills;
mod layout;
mod memory;
mod other_agents;
mod prices;
mod privacy;
mod reused_ids;
mod stored_format;
mod support;
mod verdicts;
