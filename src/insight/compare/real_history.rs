//! Splits a store's sessions at random, to see how often a comparison claims a change that is not
//! there, and how often it finds one that is planted.
//!
//!     HOOKTEL_STORES=a/store.db:b/store.db cargo test --lib real_history -- --ignored --nocapture

use super::comparison::Comparison;
use super::contrast::Contrast;
use super::measure::Measure;
use super::turn::{FAMILIES, Turn, turns_of};
use super::verdict::Conclusion;
use crate::insight::history::History;
use crate::model::record::Filter;
use crate::store::Store;

const SPLITS: usize = 500;

pub type Plant = fn(&mut Turn, &mut fastrand::Rng);

fn session_count(turns: &[Turn]) -> usize {
    turns.iter().filter(|turn| turn.is_first).count()
}

fn halves(turns: &[Turn]) -> [usize; 2] {
    [session_count(turns) / 2, session_count(turns).div_ceil(2)]
}

/// Compares random lots of so many sessions, with `plant` applied to each turn of the second side.
pub fn random_splits<'a>(
    turns: &'a [Turn],
    [first, second]: [usize; 2],
    contrast: Contrast,
    plant: Plant,
) -> impl Iterator<Item = Comparison> + 'a {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sessions = Vec::from_iter(turns.chunk_by(|one, next| one.session() == next.session()));
    std::iter::repeat_with(move || {
        random.shuffle(&mut sessions);
        let (before, mut after) =
            (sessions[..first].concat(), sessions[first..][..second].concat());
        after.iter_mut().for_each(|turn| plant(turn, &mut random));
        Comparison::of([&before, &after], &contrast, &[0..1, 1..2])
    })
}

pub fn halve_cost(turn: &mut Turn, _: &mut fastrand::Rng) {
    turn.usd = turn.usd.map(|usd| usd / 2.0);
}

fn fail_a_tenth_more(turn: &mut Turn, random: &mut fastrand::Rng) {
    for family in FAMILIES {
        let calls = turn.calls_of_mut(family);
        calls.failed += (calls.failed..calls.decided).filter(|_| random.f64() < 0.1).count();
    }
}

fn check_four_in_five(turn: &mut Turn, random: &mut fastrand::Rng) {
    turn.ended_checked = turn.ended_checked.map(|is_checked| is_checked || random.f64() < 0.8);
}

fn correct_a_third(turn: &mut Turn, random: &mut fastrand::Rng) {
    turn.corrections = turn.corrections.map(|count| count + usize::from(random.u8(..3) == 0));
}

/// Prints how many splits claim a change, and says whether that is within what is promised.
fn count_false_claims(turns: &[Turn]) -> bool {
    let few = halves(turns)[0].min(5);
    let ways = [
        ("halves", halves(turns), Contrast::Periods),
        ("5 and 5", [few, few], Contrast::Periods),
        ("the rest and 5", [session_count(turns) - few, few], Contrast::Periods),
        ("halves, matched as for a skill", halves(turns), Contrast::Skill("any".to_owned())),
    ];
    let counts = ways.map(|(name, sizes, contrast)| {
        let splits = Vec::from_iter(random_splits(turns, sizes, contrast, |_, _| {}).take(SPLITS));
        let claims = splits.iter().filter(|it| !it.changes.is_empty()).count();
        let judged = splits.iter().filter(|it| it.verdict != Conclusion::NotEnoughData).count();
        println!("  {name}: {claims} of {SPLITS} claim a change; {judged} had enough data");
        claims
    });
    counts.iter().all(|claims| claims * 20 <= SPLITS)
}

fn count_planted_finds(turns: &[Turn]) {
    for (name, measure, plant) in [
        ("half the cost", Measure::CostPerTurn, halve_cost as Plant),
        ("a tenth of good calls fail", Measure::FailureRate, fail_a_tenth_more),
        ("four in five unchecked turns are checked", Measure::CheckedTurns, check_four_in_five),
        ("a third of turns get a correction", Measure::CorrectionsPerTurn, correct_a_third),
    ] {
        let splits = random_splits(turns, halves(turns), Contrast::Periods, plant).take(SPLITS);
        let found =
            splits.filter(|it| it.changes.iter().any(|words| words.starts_with(measure.name())));
        println!("  planted, {name}: found in {} of {SPLITS}", found.count());
    }
}

#[test]
#[ignore = "it needs stores of real history, named by HOOKTEL_STORES"]
fn at_most_one_random_split_in_twenty_claims_a_change() {
    let paths = std::env::var_os("HOOKTEL_STORES").expect("HOOKTEL_STORES names no store");
    let mut holds = true;
    for path in std::env::split_paths(&paths) {
        let store = Store::open(&path).unwrap();
        let history = History::read_without_requests(&store, &Filter::default()).unwrap();
        let turns = turns_of(&history);
        let sessions = session_count(&turns);
        assert!(sessions > 0, "{} has no work", path.display());
        println!("{}: {} turns in {sessions} sessions", path.display(), turns.len());
        holds &= count_false_claims(&turns);
        count_planted_finds(&turns);
    }
    assert!(holds);
}
