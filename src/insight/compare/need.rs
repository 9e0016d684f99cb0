//! Works out how much more work it would take to settle what a comparison leaves open.

use schemars::JsonSchema;
use serde::Serialize;

use super::average::Average;
use super::contrast::Contrast;
use super::measure::{MIN_SESSIONS, Measure, Reading, Unit};
use super::sample::Basis;
use crate::insight::percent;
use crate::insight::words::counted;

/// The improvements to ask about. Once the work would have shown one, the next is the question.
const EFFECTS: [f64; 3] = [0.5, 0.2, 0.1];
/// Beyond this many times the first side, more work on the second alone adds little.
const MOST_UNEVEN: usize = 4;
const MOST_WORK: usize = 100_000_000;

#[derive(Debug, Serialize, JsonSchema)]
pub struct OpenQuestion {
    pub measure: Measure,
    /// The improvement that this much more work would show four times in five, as a share of the
    /// failures, cost, unchecked turns or corrections. It is absent if there is too little work to
    /// tell, and the numbers are then the least with which a test can be made.
    pub effect: Option<f64>,
    pub unit: Unit,
    pub more_before: usize,
    pub more_after: usize,
    pub message: String,
}

struct Need {
    effect: Option<f64>,
    unit: Unit,
    more: [usize; 2],
}

/// Rounds up to two digits, since more would claim a precision that is not there.
fn roughly(count: usize) -> usize {
    let step = 10_usize.pow(count.max(10).ilog10() - 1);
    count.next_multiple_of(step)
}

/// The least with which a test can be made.
fn to_begin(reading: &Reading) -> Option<Need> {
    let lacking = |least: usize, has: fn(Average) -> usize| {
        reading.averages.sides.map(|side| least.saturating_sub(side.map_or(0, has)))
    };
    let work = lacking(reading.measure.least_count(), |it| it.worth.round() as usize);
    let sessions = lacking(MIN_SESSIONS, |it| it.sessions);
    let (unit, more) = [(reading.measure.unit(), work), (Unit::Session, sessions)]
        .into_iter()
        .find(|(_, more)| *more != [0, 0])?;
    Some(Need { effect: None, unit, more })
}

/// `models` say how the work of each side varies, and `counts` how much of it there is.
fn to_show(measure: Measure, models: [Average; 2], counts: [usize; 2]) -> Option<Need> {
    let shows = |effect: f64, sizes: [usize; 2]| {
        let target = measure.improved(models[0].value(), effect);
        sizes.iter().all(|size| *size >= measure.least_count())
            && models[0].grown_to(sizes[0]).would_show(models[1].grown_to(sizes[1]), target)
    };
    let effect = EFFECTS.into_iter().find(|effect| !shows(*effect, counts))?;
    let sizes_up_to = |most: usize| {
        let sizes = std::iter::successors(Some(1), |size| Some(size + 1 + size / 20));
        sizes.take_while(move |size| *size <= most)
    };
    // The period before a change is over, so the second side alone is tried first.
    let second_only = sizes_up_to(MOST_UNEVEN * counts[0]).map(|it| [counts[0], counts[1].max(it)]);
    let both = sizes_up_to(MOST_WORK).map(|size| counts.map(|count| count.max(size)));
    let enough = second_only.chain(both).find(|sizes| shows(effect, *sizes))?;
    let more = [0, 1].map(|side| roughly(enough[side] - counts[side]));
    Some(Need { effect: Some(effect), unit: measure.unit(), more })
}

fn need_of(reading: &Reading) -> Option<Need> {
    let is_matched = reading.averages.basis != Basis::Unmatched;
    let first = reading.sound(0);
    let second = reading.sound(1).filter(|_| is_matched || first.is_none());
    // A side with too little work is taken to be like the other, and to start from nothing.
    let Some(model) = first.or(second) else { return to_begin(reading) };
    let sides = [first, second];
    let counts = sides.map(|side| side.map_or(0, |it| it.count));
    to_show(reading.measure, sides.map(|side| side.unwrap_or(model)), counts)
}

/// There is none if nothing is known of the measure, if nothing is left to improve, or if even a
/// small improvement would have shown by now.
pub fn open_question(reading: &Reading, contrast: &Contrast) -> Option<OpenQuestion> {
    let ill = reading.measure.ill()?;
    reading.averages.sides.iter().find_map(|side| *side)?;
    let Need { effect, unit, more } = need_of(reading)?;
    let amounts = more.into_iter().zip(contrast.places()).filter(|(count, _)| *count > 0);
    let amounts = amounts
        .map(|(count, place)| format!("{} {place}", counted(count, &format!("more {unit}"))));
    let amounts = Vec::from_iter(amounts).join(" and ");
    let message = match effect {
        Some(effect) => {
            format!("To show a fall of {} in {ill}, it takes about {amounts}.", percent(effect))
        }
        None => format!("To judge {ill} at all, it takes at least {amounts}."),
    };
    let [more_before, more_after] = more;
    Some(OpenQuestion { measure: reading.measure, effect, unit, more_before, more_after, message })
}
