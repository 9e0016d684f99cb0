//! Gives confidence intervals, and tests whether a difference is more than chance.

use schemars::JsonSchema;
use serde::Serialize;

pub const Z_95: f64 = 1.96;
const Z_99: f64 = 2.576;

/// A value with its 95% confidence interval.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// Wilson's interval, which holds for small samples and for shares near 0 and 1.
pub fn wilson(share: f64, trials: f64, z: f64) -> Estimate {
    let (p, n) = (share, trials);
    let (centre, scale) = (p + z * z / (2.0 * n), 1.0 + z * z / n);
    let reach = z * (p * (1.0 - p) / n + z * z / (4.0 * n * n)).sqrt();
    Estimate {
        value: p,
        low: ((centre - reach) / scale).max(0.0),
        high: ((centre + reach) / scale).min(1.0),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub value: f64,
    /// How many independent trials it is worth.
    trials: f64,
}

impl Rate {
    pub fn of(hits: usize, trials: usize) -> Option<Rate> {
        (trials > 0).then(|| Rate { value: hits as f64 / trials as f64, trials: trials as f64 })
    }

    fn interval(self, z: f64) -> Estimate {
        wilson(self.value, self.trials, z)
    }

    pub fn estimate(self) -> Estimate {
        self.interval(Z_95)
    }

    /// Newcombe's test, at 99%.
    pub fn exceeds(self, other: Rate) -> bool {
        let (own, other) = (self.interval(Z_99), other.interval(Z_99));
        own.value - other.value > f64::hypot(own.value - own.low, other.high - other.value)
    }
}
