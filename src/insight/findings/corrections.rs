//! Makes the finding that lists what the person told the agent when they stopped it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;

use super::citing::{Case, how_often};
use super::finding::{Finding, Item};
use super::work::{Scope, Work};
use crate::insight::history::{Step, group};
use crate::model::record::{Correction, Field};

const LEAST_CORRECTIONS: usize = 3;
/// Two corrections are alike if they have this share of their telling words in common.
const LEAST_LIKENESS: f64 = 0.3;
/// Words are cut to this length, so that "commits" and "committing" are one.
const STEM: usize = 6;
const FIRST_UNSPACED: char = '\u{2e80}';
/// Each correction is held against this many of the latest groups, which keeps the work linear.
const MAX_COMPARED: usize = 500;
const FILLERS: &str = "a about actually again ahead all also an and any are as at be but by can carry continue could did do \
    does don dont for from go going have hmm how i if in is it its just keep let lets ll m me my need no not now of oh ok okay on \
    or please proceed re resume retry s should so sorry stop t that the then there these they this to try us ve wait want was we \
    what when which why will with would yes you your";

/// Words with which people object or lay down a rule, and do not only name the next task.
const OBJECTIONS: &[&str] = &[
    " don't", " dont ", " do not", " never", " always", " instead", " should", " no need", " no,",
    " not ", " wrong", " use ", " stop ", "不要", "不是", "不对",
];

struct Said<'a> {
    case: Case<'a>,
    text: String,
    words: BTreeSet<String>,
}

impl Said<'_> {
    fn objects(&self) -> bool {
        let text = format!(" {}", self.text.to_lowercase().replace("never mind", ""));
        OBJECTIONS.iter().any(|words| text.contains(words))
    }

    /// What follows an interrupt is often only the next task.
    fn is_telling(&self) -> bool {
        self.objects() || is_refusal(self.case.step)
    }
}

fn is_refusal(step: &Step) -> bool {
    step.name(Field::Correction) == <&str>::from(Correction::Refusal)
}

fn telling_words(text: &str) -> BTreeSet<String> {
    let mut telling = BTreeSet::new();
    for word in text.to_lowercase().split(|letter: char| !letter.is_alphanumeric()) {
        let letters: Vec<char> = word.trim_end_matches('s').chars().collect();
        // Chinese and Japanese have no spaces, so each pair of signs stands for a word.
        if letters.iter().any(|letter| *letter >= FIRST_UNSPACED) {
            telling.extend(letters.windows(2).map(String::from_iter));
        } else if !word.is_empty() && !FILLERS.split(' ').any(|filler| filler == word) {
            telling.insert(letters.iter().take(STEM).collect());
        }
    }
    telling
}

fn are_alike(one: &Said, other: &Said) -> bool {
    let shared = one.words.intersection(&other.words).count();
    let all = one.words.len() + other.words.len() - shared;
    (shared > 1 || shared * 2 >= all) && shared as f64 >= LEAST_LIKENESS * all as f64
}

/// Objections come first, then the other refusals, then the largest groups, and then the latest.
fn grouped(all: Vec<Said>) -> Vec<Vec<Said>> {
    let mut groups: Vec<Vec<Said>> = Vec::new();
    for said in all.into_iter().rev() {
        match groups.iter_mut().rev().take(MAX_COMPARED).find(|group| are_alike(&group[0], &said)) {
            Some(group) => group.push(said),
            None => groups.push(vec![said]),
        }
    }
    groups.sort_by_cached_key(|group| {
        Reverse((group.iter().any(Said::objects), group.iter().any(Said::is_telling), group.len()))
    });
    groups
}

fn item_of(group: &[Said]) -> Item {
    let others = group.iter().map(|said| &said.text).filter(|text| **text != group[0].text);
    let cases: Vec<Case> = group.iter().map(|said| said.case).collect();
    Item {
        alike: BTreeSet::from_iter(others).into_iter().cloned().collect(),
        ..Item::of(&group[0].text, &cases)
    }
}

pub fn corrections(work: &Work) -> Result<Vec<Finding>> {
    let mut found = Vec::new();
    let corrected = work.history.steps.iter().filter(|step| step.text(Field::Correction).is_some());
    for (scope, steps) in group(corrected, |step| Some(Scope::project_of(step))) {
        let mut all = Vec::new();
        for step in &steps {
            let field = if is_refusal(step) { Field::Error } else { Field::Summary };
            let text = work.record_of(step)?.str(field).to_owned();
            all.push(Said { case: Case::without_stake(step), words: telling_words(&text), text });
        }
        // "Go on" and "commit" correct nothing, and the metadata level keeps no words.
        all.retain(|said| said.words.len() > 1 || said.objects());
        if all.len() < LEAST_CORRECTIONS {
            continue;
        }
        let cases: Vec<Case> = all.iter().map(|said| said.case).collect();
        let message = format!(
            "You refused a call or interrupted the agent {}, and said this.",
            how_often(&cases)
        );
        let suggestion = format!(
            "Put what will hold next time too into {}, in your own words.",
            scope.levers().project_instructions
        );
        let mut finding = scope.finding("corrections", message, &suggestion);
        finding.is_unpriced =
            all.iter().filter(|said| said.is_telling()).count() >= LEAST_CORRECTIONS;
        finding.items = grouped(all).iter().map(|group| item_of(group)).collect();
        found.push(finding.citing(work, cases, steps.len())?);
    }
    Ok(found)
}
