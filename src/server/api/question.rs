//! Reads what the page has asked from a request's parameters.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use jiff::tz::TimeZone;

use crate::insight;
use crate::insight::sessions::{StateCondition, Where};
use crate::model::record::moment::parse_moment;
use crate::model::record::{Field, Filter};
use crate::server::Server;
use crate::store::Store;
use crate::store::control::DaemonState;
use crate::system::config::Config;
use crate::system::home::Home;

/// The only route that takes a condition on `state`.
pub const SESSIONS: &str = "/api/sessions";

/// An error in the question, and not in the store.
#[derive(Debug)]
pub struct Mistake(pub String);

impl Display for Mistake {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Mistake {}

pub struct Parameters(pub Vec<(String, String)>);

impl Parameters {
    pub fn all<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.0.iter().filter(move |(name, _)| name == wanted);
        named.map(|(_, value)| value.as_str())
    }

    pub fn text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next()
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Mistake> {
        let parsed = self.text(name).map(str::parse).transpose();
        parsed.map_err(|cause| Mistake(format!("{name}: {cause}")))
    }

    /// One of an enum's words.
    pub fn choice<T: ValueEnum>(&self, name: &str) -> Result<Option<T>, Mistake> {
        let chosen = self.text(name).map(|word| T::from_str(word, false)).transpose();
        chosen.map_err(|cause| Mistake(format!("{name}: {cause}")))
    }

    pub fn page(&self, name: &str) -> Result<usize, Mistake> {
        Ok(self.parsed(name)?.unwrap_or(1))
    }

    /// The browser's time zone, which differs from the daemon's over SSH.
    pub fn zone(&self) -> TimeZone {
        let named = self.text("zone").and_then(|name| TimeZone::get(name).ok());
        named.unwrap_or_else(TimeZone::system)
    }

    /// `since`, `until` and `q`, any field's name with the value that it must have, and `where` with
    /// any condition. Those on `state` are given apart.
    fn filter(&self) -> Result<(Filter, Vec<StateCondition>), Mistake> {
        let moment = |name| self.text(name).map(parse_moment).transpose().map_err(Mistake);
        let is_field = |name: &str| Field::named(name).is_some() || name == StateCondition::NAME;
        let named = self.0.iter().filter(|(name, _)| is_field(name));
        let named = named.map(|(name, value)| format!("{name}={value}").parse());
        let all: Result<Vec<Where>, _> = named.chain(self.all("where").map(str::parse)).collect();
        let (conditions, states) = Where::split(all.map_err(Mistake)?);
        let filter = Filter {
            since: moment("since")?,
            until: moment("until")?,
            search: self.text("q").filter(|words| !words.trim().is_empty()).map(str::to_owned),
            conditions,
        };
        Ok((filter, states))
    }
}

/// What a route was asked, with all that bears on its answer outside the store.
pub struct Question {
    pub filter: Filter,
    pub states: Vec<StateCondition>,
    pub parameters: Parameters,
    pub config: Arc<Config>,
    pub daemon_state: DaemonState,
    pub home: Home,
}

impl Question {
    pub fn new(
        server: &Server,
        store: &Store,
        path: &str,
        parameters: Parameters,
    ) -> Result<Question> {
        let (filter, states) = parameters.filter()?;
        if !states.is_empty() && path != SESSIONS {
            return Err(Mistake(format!("only a session has a state, so ask {SESSIONS}")).into());
        }
        let filter = insight::resolve(store, filter);
        Ok(Question {
            states,
            filter: filter.map_err(|cause| Mistake(cause.to_string()))?,
            parameters,
            config: server.config.borrow().clone(),
            daemon_state: server.daemon_state.borrow().clone(),
            home: server.home.clone(),
        })
    }
}
