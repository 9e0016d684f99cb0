//! Says what sets the two sides of a comparison apart, and so which turns are alike.

use foldhash::HashMap;

use super::sample::Likeness;
use super::turn::Turn;
use crate::model::record::Field;

pub enum Contrast {
    /// Before a change, and after it.
    Periods,
    /// Without this skill, and with it.
    Skill(String),
    Values(Field, [String; 2]),
}

impl Contrast {
    /// The headings of the sides.
    pub fn names(&self) -> [String; 2] {
        match self {
            Contrast::Values(_, values) => values.clone(),
            _ => self.places(),
        }
    }

    /// The words that put some work on a side, as in "30 calls before".
    pub fn places(&self) -> [String; 2] {
        match self {
            Contrast::Periods => ["before", "after"].map(str::to_owned),
            Contrast::Skill(skill) => ["without", "with"].map(|word| format!("{word} {skill}")),
            Contrast::Values(_, values) => values.each_ref().map(|value| format!("with {value}")),
        }
    }

    /// Nothing here may be an effect of what is compared, or matching would hide that effect. So
    /// the periods are not matched by model, which may be the very change.
    pub fn likenesses(&self, [first, second]: [&[Turn]; 2]) -> Vec<Likeness> {
        use Likeness::{AgentTool, Model, PlaceInSession, Project, Trigger};
        let field = match self {
            Contrast::Periods => return vec![Project, AgentTool, Trigger],
            Contrast::Skill(_) if has_own_model(first, second) => {
                return vec![Project, AgentTool, Trigger, PlaceInSession];
            }
            Contrast::Skill(_) => return vec![Project, AgentTool, Model, Trigger, PlaceInSession],
            Contrast::Values(field, _) => *field,
        };
        let is_shared = |likeness: Likeness| {
            let values = foldhash::HashSet::from_iter(first.iter().map(|turn| likeness.of(turn)));
            second.iter().any(|turn| values.contains(likeness.of(turn)))
        };
        let mut alike = vec![Project, AgentTool, Model, Trigger];
        alike.retain(|likeness| likeness.field() != Some(field));
        // Two makers' models may never run in one agent, nor two agents with one model.
        alike.retain(|likeness| !matches!(likeness, AgentTool | Model) || is_shared(*likeness));
        alike
    }
}

/// A skill can name its model. That shows in most of its turns running on one that the other turns
/// seldom use.
fn has_own_model(without: &[Turn], with: &[Turn]) -> bool {
    const SELDOM: usize = 10;
    let mut uses: HashMap<&str, usize> = HashMap::default();
    without.iter().for_each(|turn| *uses.entry(Likeness::Model.of(turn)).or_default() += 1);
    let is_on_rare_model =
        |turn: &&Turn| SELDOM * uses.get(Likeness::Model.of(turn)).unwrap_or(&0) < without.len();
    2 * with.iter().filter(is_on_rare_model).count() > with.len()
}
