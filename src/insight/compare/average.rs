//! Averages what turns did, and says how far chance may have moved the result.
//!
//! The turns of a session resemble each other, so the session is the unit of chance.

use std::num::NonZeroI64;

use crate::insight::statistics::{Estimate, Z_95, wilson};

/// A comparison makes eight tests, and may claim a change that is not there 5% of the time. Each is
/// at 0.5%, which leaves some room for the approximations.
const Z_TEST: f64 = 2.81;
/// A difference that is this many errors past the threshold shows four times in five.
const Z_POWER: f64 = 0.84;

/// Student's t for a normal quantile, by Wallace's formula. With little freedom it errs high.
fn student(z: f64, freedom: f64) -> f64 {
    let freedom = freedom.max(1.0);
    let adjusted = z * (8.0 * freedom + 3.0) / (8.0 * freedom + 1.0);
    (freedom * (adjusted.powi(2) / freedom).exp_m1()).sqrt()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Each thing is a hit or not.
    Share,
    /// Each thing has a number of rare events.
    Count,
    /// Each thing has a size, and the mean is the plain one.
    Amount,
    /// Each thing has a size, and the mean is the geometric one, which a few huge things move little.
    Typical,
}

/// What one turn adds to an average: the sum over some things, such as its calls.
#[derive(Clone, Copy)]
pub struct Tally {
    pub sum: f64,
    pub count: usize,
}

#[derive(Clone, Copy)]
pub struct Observation {
    pub session: Option<NonZeroI64>,
    pub tally: Tally,
    pub weight_of_each: f64,
}

impl Observation {
    fn weight(&self) -> f64 {
        self.weight_of_each * self.tally.count as f64
    }

    fn weighted_sum(&self, scale: Scale) -> f64 {
        let sum = if scale == Scale::Typical { self.tally.sum.ln() } else { self.tally.sum };
        self.weight_of_each * sum
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Average {
    scale: Scale,
    /// On the typical scale, it is the mean of the logarithms.
    mean: f64,
    /// The calls or turns that it is over.
    pub count: usize,
    /// How many of equal weight those are worth, by Kish's formula.
    pub worth: f64,
    pub sessions: usize,
    /// How many sessions of equal weight it rests on. Within a single session, these are turns.
    clusters: f64,
    /// The variance that the mean would have if all things were independent.
    plain_variance: f64,
    /// How many times larger the variance is by the clusters. It is unknown if nothing varies.
    design_effect: Option<f64>,
}

impl Average {
    /// The observations of a session must be next to each other.
    pub fn of(scale: Scale, observations: &[Observation]) -> Option<Average> {
        let weight: f64 = observations.iter().map(Observation::weight).sum();
        if weight <= 0.0 {
            return None;
        }
        let mean = observations.iter().map(|it| it.weighted_sum(scale)).sum::<f64>() / weight;
        let residual = |it: &Observation| (it.weighted_sum(scale) - mean * it.weight()) / weight;
        let squared_weights = observations.iter().map(|it| it.weight() * it.weight_of_each);
        let worth = weight.powi(2) / squared_weights.sum::<f64>();
        let plain_variance = match scale {
            Scale::Share => (mean * (1.0 - mean)).max(0.0) / worth,
            Scale::Count => mean / worth,
            Scale::Amount | Scale::Typical => {
                let squares: f64 = observations.iter().map(|it| residual(it).powi(2)).sum();
                squares * worth / (worth - 1.0).max(1.0)
            }
        };
        let sessions = observations.chunk_by(|one, next| one.session == next.session).count();
        let clusters =
            observations.chunk_by(|one, next| sessions > 1 && one.session == next.session);
        let (mut variance, mut squared_shares) = (0.0, 0.0);
        for cluster in clusters {
            let share = cluster.iter().map(Observation::weight).sum::<f64>() / weight;
            // A large cluster pulls the mean towards itself, and so hides part of its own distance.
            variance += cluster.iter().map(residual).sum::<f64>().powi(2) / (1.0 - share).max(1e-9);
            squared_shares += share.powi(2);
        }
        Some(Average {
            scale,
            mean,
            count: observations.iter().map(|it| it.tally.count).sum(),
            worth,
            sessions,
            clusters: 1.0 / squared_shares,
            plain_variance,
            design_effect: (plain_variance > 1e-15).then(|| variance / plain_variance),
        })
    }

    pub fn value(self) -> f64 {
        self.shown(self.mean)
    }

    fn shown(self, mean: f64) -> f64 {
        if self.scale == Scale::Typical { mean.exp() } else { mean.max(0.0) }
    }

    /// How many plain errors a bound lies from the mean. The spread of few sessions is itself
    /// uncertain, which Student's t allows for.
    fn reach(self, z: f64) -> f64 {
        let by_clusters =
            self.design_effect.unwrap_or(0.0).sqrt() * student(z, self.clusters - 1.0);
        by_clusters.max(student(z, self.worth - 1.0))
    }

    /// The bounds of the mean. Those of a share or a count are the score test's, which hold near 0.
    fn bounds(self, z: f64) -> [f64; 2] {
        let reach = self.reach(z);
        let (centre, radius) = match self.scale {
            Scale::Share => {
                let Estimate { low, high, .. } = wilson(self.mean.min(1.0), self.worth, reach);
                return [low, high];
            }
            Scale::Count => {
                let shift = reach.powi(2) / (2.0 * self.worth);
                (self.mean + shift, (shift * (2.0 * self.mean + shift)).sqrt())
            }
            Scale::Amount | Scale::Typical => (self.mean, reach * self.plain_variance.sqrt()),
        };
        [centre - radius, centre + radius]
    }

    pub fn estimate(self) -> Estimate {
        let [low, high] = self.bounds(Z_95);
        // Nine places hide the noise that weights leave in a float.
        let tidy = |mean: f64| (self.shown(mean) * 1e9).round() / 1e9;
        Estimate { value: tidy(self.mean), low: tidy(low), high: tidy(high) }
    }

    /// A side with no event at all cannot show how events gather in sessions, so the other's
    /// sessions stand in.
    fn beside(self, other: Average) -> Average {
        Average { design_effect: self.design_effect.or(other.design_effect), ..self }
    }

    /// Newcombe's test. The small margin keeps two constant series from differing by rounding.
    pub fn exceeds(self, other: Average) -> bool {
        let [low, _] = self.beside(other).bounds(Z_TEST);
        let [_, high] = other.beside(self).bounds(Z_TEST);
        self.mean - other.mean > f64::hypot(self.mean - low, high - other.mean) + 1e-9
    }

    /// What it would be with `count` calls or turns, in sessions like its own.
    pub fn grown_to(self, count: usize) -> Average {
        let growth = count as f64 / self.count as f64;
        Average {
            count,
            worth: self.worth * growth,
            clusters: self.clusters * growth,
            plain_variance: self.plain_variance / growth,
            ..self
        }
    }

    /// A value on the scale on which its error does not depend on its size.
    fn steadied(self, value: f64) -> f64 {
        match self.scale {
            Scale::Share => 2.0 * value.min(1.0).sqrt().asin(),
            Scale::Count => 2.0 * value.sqrt(),
            Scale::Amount => value,
            Scale::Typical => value.ln(),
        }
    }

    fn steadied_error(self) -> f64 {
        match self.scale {
            Scale::Share | Scale::Count => self.worth.sqrt().recip(),
            Scale::Amount | Scale::Typical => self.plain_variance.sqrt(),
        }
    }

    /// Whether samples like these two would show a move from this value to `target`, four times in
    /// five.
    pub fn would_show(self, other: Average, target: f64) -> bool {
        let margin = |z: f64| {
            let sides = [self.beside(other), other.beside(self)];
            let [own, others] = sides.map(|side| side.reach(z) * side.steadied_error());
            f64::hypot(own, others)
        };
        let distance = (self.steadied(target) - self.steadied(self.value())).abs();
        distance >= margin(Z_TEST) + margin(Z_POWER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_is_near_the_tables_and_never_below() {
        for (freedom, tabled) in [(2.0, 4.303), (4.0, 2.776), (10.0, 2.228), (100.0, 1.984)] {
            let ratio = student(Z_95, freedom) / tabled;
            assert!((0.999..1.06).contains(&ratio), "{ratio} at {freedom}");
        }
    }
}
