//! Gives confidence intervals, and tests whether a difference is more than chance.

use schemars::JsonSchema;
use serde::Serialize;

pub const Z_95: f64 = 1.96;
const Z_99: f64 = 2.576;

/// Student's t, by the first terms of its expansion around the normal quantile.
fn student(z: f64, freedom: f64) -> f64 {
    z + (z.powi(3) + z) / (4.0 * freedom)
        + (5.0 * z.powi(5) + 16.0 * z.powi(3) + 3.0 * z) / (96.0 * freedom * freedom)
}

/// A value with its 95% confidence interval.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// The calls of one turn, each of which has the same weight.
#[derive(Clone, Copy, Default)]
pub struct Cluster {
    pub hits: usize,
    pub trials: usize,
    pub weight: f64,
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

    /// Calls in one turn tend to fail together, so they count for less than their number.
    pub fn of_clusters(clusters: &[Cluster]) -> Option<Rate> {
        let sum = |term: &dyn Fn(&Cluster) -> f64| clusters.iter().map(term).sum::<f64>();
        let weight = Some(sum(&|it| it.weight * it.trials as f64)).filter(|total| *total > 0.0)?;
        let value = sum(&|it| it.weight * it.hits as f64) / weight;
        let squared_weight = sum(&|it| it.weight.powi(2) * it.trials as f64);
        let spread = sum(&|it| (it.weight * (it.hits as f64 - value * it.trials as f64)).powi(2));
        let if_independent = squared_weight * value * (1.0 - value);
        let count = clusters.len() as f64;
        // The spread of few turns is itself uncertain, which Korn and Graubard allow for with
        // Student's t.
        let allowance = || (student(Z_99, count - 1.0) / Z_99).powi(2) * count / (count - 1.0);
        let design_effect = if count > 1.0 && if_independent > 0.0 {
            spread / if_independent * allowance()
        } else {
            1.0
        };
        Some(Rate { value, trials: weight.powi(2) / squared_weight / design_effect.max(1.0) })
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
