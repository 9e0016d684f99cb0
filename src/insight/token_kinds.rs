//! Splits a request's tokens and cost by the kind of token.

use foldhash::HashMap;

use crate::model::billed::Billed;
use crate::model::record::Field;
use crate::store::{Entry, Measures};
use crate::system::config::{Bill, Price, Prices};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TokenKind {
    Input,
    Output,
    CacheRead,
    CacheWrite,
    /// It is no token, but a fee.
    WebSearch,
}

pub struct Splitter<'a> {
    prices: Option<&'a Prices>,
    by_model: HashMap<String, Option<&'a Price>>,
}

impl<'a> Splitter<'a> {
    pub fn new(prices: Option<&'a Prices>) -> Self {
        Splitter { prices, by_model: HashMap::default() }
    }

    /// The parts add up to the request. A cost that no known prices explain is a part of no kind.
    pub fn split(&mut self, request: &Entry) -> Vec<(Option<TokenKind>, Measures)> {
        let billed = request.measures.tokens.unwrap_or_default();
        let bill = self.bill(request, &billed);
        let cost = |part: fn(Bill) -> f64| bill.map(part);
        let Billed { input, output, cache_read, cache_write, searches, .. } = billed;
        let none = Billed::default();
        let kinds = [
            (TokenKind::Input, Billed { input, ..none }, cost(|it| it.input)),
            (TokenKind::Output, Billed { output, ..none }, cost(|it| it.output)),
            (TokenKind::CacheRead, Billed { cache_read, ..none }, cost(|it| it.cache_read)),
            (TokenKind::CacheWrite, Billed { cache_write, ..none }, cost(|it| it.cache_write)),
            (TokenKind::WebSearch, Billed { searches, ..none }, cost(|it| it.searches)),
        ];
        let part = |tokens, cost_usd| Measures { tokens, cost_usd, ..Measures::default() };
        let used = kinds.into_iter().filter(|(_, tokens, _)| *tokens != none);
        let mut parts: Vec<_> =
            used.map(|(kind, tokens, cost)| (Some(kind), part(Some(tokens), cost))).collect();
        let unexplained = request.measures.cost_usd.filter(|cost| bill.is_none() && *cost > 0.0);
        parts.extend(unexplained.map(|cost| (None, part(None, Some(cost)))));
        parts
    }

    fn bill(&mut self, request: &Entry, billed: &Billed) -> Option<Bill> {
        let model = request.fields.str(Field::Model);
        if !self.by_model.contains_key(model) {
            self.by_model.insert(model.to_owned(), self.prices?.price(model));
        }
        let listed = self.by_model[model]?.rates(request.fields, request.time, billed.context())?;
        Some(listed.fitted_to(billed, request.measures.cost_usd?)?.bill(billed))
    }
}
