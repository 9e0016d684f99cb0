use super::made_up::{Habits, Work};
use super::real_history::{halve_cost, random_splits};
use super::*;
use crate::model::record::{Correction, Outcome, Record, Source, TurnCheck, event_type};
use crate::model::summary::CONTINUED;

const USUAL: Habits = Habits::USUAL;

fn compared(before: &Work, after: &Work) -> Comparison {
    let [before, after] = [before, after].map(|work| turns_of(&work.history));
    Comparison::of([&before, &after], &Contrast::Periods, &[0..1, 1..2])
}

#[test]
fn like_sessions_differ_no_more_often_than_stated() {
    let work = Work::new(1).sessions(200, USUAL);
    let turns = turns_of(&work.history);
    for sizes in [[4, 4], [25, 25], [40, 4]] {
        let splits = random_splits(&turns, sizes, Contrast::Periods, |_, _| {}).take(200);
        let claims = splits.filter(|it| !it.changes.is_empty()).count();
        assert!(claims <= 10, "{claims} of 200 with {sizes:?} sessions");
    }
}

#[test]
fn real_changes_are_named() {
    use Conclusion::*;
    let before = Work::new(2).sessions(60, USUAL);
    for (habits, verdict, message) in [
        (Habits { failure_rate: 0.02, ..USUAL }, FewerFailures, "The change reduced failures."),
        (Habits { failure_rate: 0.3, ..USUAL }, MoreFailures, "increased failures."),
        (Habits { shell_share: 0.9, ..USUAL }, MovedToShell, "and the failures with it."),
        (Habits { usd: 0.3, ..USUAL }, LowerCost, "reduced the cost per turn."),
        (Habits { usd: 3.0, ..USUAL }, HigherCost, "increased the cost per turn."),
        (Habits { checked_share: 0.95, ..USUAL }, MoreChecked, "reduced unchecked turns."),
        (Habits { checked_share: 0.05, ..USUAL }, LessChecked, "increased unchecked turns."),
        (Habits { correction_rate: 0.0, ..USUAL }, FewerCorrections, "reduced corrections."),
        (Habits { correction_rate: 0.6, ..USUAL }, MoreCorrections, "increased corrections."),
        (
            Habits { failure_rate: 0.02, correction_rate: 0.0, usd: 3.0, ..USUAL },
            Mixed,
            "The change reduced failures and corrections, but increased the cost per turn.",
        ),
    ] {
        let comparison = compared(&before, &Work::new(3).sessions(60, habits));
        assert_eq!(comparison.verdict, verdict, "{:?}", comparison.changes);
        assert!(comparison.message.ends_with(message), "{}", comparison.message);
    }
}

#[test]
fn hiding_the_exit_code_of_a_red_test_is_no_improvement() {
    let piped = Work::new(3).sessions(60, Habits { red_test: Outcome::Ok, ..USUAL });
    let comparison = compared(&Work::new(2).sessions(60, USUAL), &piped);
    assert_eq!(comparison.verdict, Conclusion::NoClearChange);
    assert_eq!(comparison.after.checks.failed, comparison.after.turns);
}

#[test]
fn moving_to_an_easier_project_is_no_improvement() {
    let hard = Habits { project: "hard", failure_rate: 0.4, usd: 5.0, ..USUAL };
    let work =
        |seed, of_hard, of_easy| Work::new(seed).sessions(of_hard, hard).sessions(of_easy, USUAL);
    assert_eq!(compared(&work(4, 60, 10), &work(5, 10, 60)).verdict, Conclusion::NoClearChange);
    let apart = compared(&work(4, 60, 0), &work(5, 0, 60));
    assert_eq!((apart.verdict, apart.after.compared_calls), (Conclusion::NotEnoughData, 0));
}

#[test]
fn two_sessions_are_too_few_however_they_differ() {
    let after = Work::new(3).sessions(2, Habits { failure_rate: 1.0, usd: 100.0, ..USUAL });
    let comparison = compared(&Work::new(2).sessions(60, USUAL), &after);
    assert_eq!(comparison.verdict, Conclusion::NotEnoughData);
    assert!(comparison.changes.is_empty());
}

#[test]
fn the_work_that_an_open_question_asks_for_would_settle_it() {
    let work = Work::new(6).sessions(400, USUAL);
    let turns = turns_of(&work.history);
    let mut asked = Vec::from_iter(
        random_splits(&turns, [15, 15], Contrast::Periods, |_, _| {}).take(21).filter_map(|it| {
            let cost = it.open_questions.iter().find(|it| it.measure == Measure::CostPerTurn)?;
            assert_eq!(cost.effect, Some(0.5));
            Some(it.before.turns + cost.more_before + it.after.turns + cost.more_after)
        }),
    );
    asked.sort_unstable();
    let each = asked[asked.len() / 2] * 400 / turns.len() / 2;
    let splits = random_splits(&turns, [each; 2], Contrast::Periods, halve_cost).take(50);
    let found = splits.filter(|it| it.verdict == Conclusion::LowerCost).count();
    assert!((30..50).contains(&found), "{found} of 50 with {each} sessions a side");
}

#[test]
fn a_skill_is_compared_with_like_turns_and_called_a_correlation() {
    let tidy = Habits { skill: Some("other,tidy"), ..USUAL };
    let easy = Habits { project: "easy", failure_rate: 0.0, usd: 0.1, ..USUAL };
    let with = |habits| {
        let work = Work::new(8).sessions(60, easy).sessions(40, USUAL).sessions(40, habits);
        skill::comparison(&turns_of(&work.history), "tidy", 0..1)
    };
    assert_eq!(with(tidy).verdict, Conclusion::NoClearChange);
    let on_own_model = with(Habits { model: "small", failure_rate: 0.5, ..tidy });
    assert_eq!(on_own_model.verdict, Conclusion::MoreFailures);
    assert_eq!(
        with(Habits { checked_share: 0.95, ..tidy }).message,
        "Compared with like turns without tidy, those with tidy do better on unchecked turns. This is a correlation: the skill may be used for other work."
    );
}

fn step_of_turn(event_type: &str, turn: &str, tune: impl FnOnce(&mut Record)) -> Record {
    let mut record = Record::new(event_type, Source::Hook, 0);
    record.set(Field::TurnId, turn);
    tune(&mut record);
    record
}

#[test]
fn a_prompt_after_an_interrupt_counts_against_the_turn_before_it() {
    let mut work = Work::new(0);
    work.add(&step_of_turn(event_type::TURN_SUMMARY, "unprompted", |_| {}));
    work.add(&step_of_turn(event_type::PROMPT, "interrupted", |_| {}));
    let correct = |prompt: &mut Record| prompt.set(Field::Correction, Correction::Interrupt);
    work.add(&step_of_turn(event_type::PROMPT, "next", correct));
    let corrections = Vec::from_iter(turns_of(&work.history).iter().map(|turn| turn.corrections));
    assert_eq!(corrections, [None, Some(1), Some(0)]);
}

#[test]
fn a_turn_ends_checked_only_if_its_last_part_passed() {
    let mut work = Work::new(0);
    let mut end = |turn, check: TurnCheck, trigger| {
        work.add(&step_of_turn(event_type::TURN_SUMMARY, turn, |summary| {
            summary.set(Field::TurnCheck, check);
            summary.set(Field::Trigger, trigger);
        }));
    };
    end("cut off", TurnCheck::Unknown, "user");
    end("made to test", TurnCheck::None, "user");
    end("made to test", TurnCheck::Passed, CONTINUED);
    let checked = Vec::from_iter(turns_of(&work.history).iter().map(|turn| turn.ended_checked));
    assert_eq!(checked, [Some(false), Some(true)]);
}
