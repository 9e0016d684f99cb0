//! Holds the rates at which one request is charged, and its cost by the kind of token.

use crate::model::billed::Billed;

/// US dollars for one token, or for one search.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rates {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub cache_write_1h: Option<f64>,
    pub search: Option<f64>,
}

/// In US dollars.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bill {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub searches: f64,
}

impl Bill {
    pub fn total(&self) -> f64 {
        self.prompt() + self.output + self.searches
    }

    pub fn prompt(&self) -> f64 {
        self.input + self.cache_read + self.cache_write
    }
}

impl Rates {
    /// A part that has no rate costs nothing here.
    pub fn bill(&self, billed: &Billed) -> Bill {
        let [read, write, write_1h, searches] = self
            .optional_parts(billed)
            .map(|(count, rate)| count.max(0) as f64 * rate.unwrap_or(0.0));
        Bill {
            input: billed.input.max(0) as f64 * self.input,
            output: billed.output.max(0) as f64 * self.output,
            cache_read: read,
            cache_write: write + write_1h,
            searches,
        }
    }

    pub(super) fn lack_one_for(&self, billed: &Billed) -> bool {
        self.optional_parts(billed).iter().any(|(count, rate)| *count > 0 && rate.is_none())
    }

    fn optional_parts(&self, billed: &Billed) -> [(i64, Option<f64>); 4] {
        [
            (billed.cache_read, self.cache_read),
            (billed.cache_write - billed.cache_write_1h, self.cache_write),
            (billed.cache_write_1h, self.cache_write_1h),
            (billed.searches, self.search),
        ]
    }

    /// The rates in the same proportions by which a request comes to what it really cost. An agent's
    /// own figure, or an older price, can differ from the table's.
    pub fn fitted_to(self, billed: &Billed, dollars: f64) -> Option<Rates> {
        let by_table = self.bill(billed).total();
        let fit = |rate: f64| rate * dollars / by_table;
        (by_table > 0.0).then(|| Rates {
            input: fit(self.input),
            output: fit(self.output),
            cache_read: self.cache_read.map(fit),
            cache_write: self.cache_write.map(fit),
            cache_write_1h: self.cache_write_1h.map(fit),
            search: self.search.map(fit),
        })
    }
}
