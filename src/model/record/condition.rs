//! Reads and tests one condition on a field, such as `outcome=error` or `duration_ms>5000`.
//!
//! A condition that was misunderstood would match nothing, which reads as "all is well". So each
//! likely mistake is refused.

use std::cmp::Ordering;
use std::path::PathBuf;

use strum::VariantNames;

use super::{
    CacheMissCause, Check, CheckOutcome, Class, Correction, ErrorType, Fate, Field, Outcome,
    Record, Risk, Source, ToolType, TurnCheck, Value,
};

const FORMS: &str = "expected FIELD=VALUE, FIELD~TEXT or FIELD>NUMBER, such as tool_type=bash. \
    In a shell, put quotes around a condition that has > or <";

/// Git itself takes no shorter one.
const SHORTEST_HASH: usize = 4;

#[derive(Clone, Debug)]
pub struct Condition {
    pub field: Field,
    pub test: Test,
}

/// An absent field is the empty text, as in LogQL. It is no number.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    /// A list equals each of its values.
    Equals(String),
    Differs(String),
    /// The text is in lower case, and matches any case.
    Contains(String),
    Lacks(String),
    /// The field's number stands to this one in one of these orders.
    Compares(&'static [Ordering], f64),
}

impl Condition {
    pub fn equals(field: Field, value: &str) -> Self {
        Condition { field, test: Test::Equals(value.to_owned()) }
    }

    /// The whole value that it asks for or excludes, which may be a short form of the stored one.
    pub fn whole_value_mut(&mut self) -> Option<&mut String> {
        match &mut self.test {
            Test::Equals(value) | Test::Differs(value) => Some(value),
            Test::Contains(_) | Test::Lacks(_) | Test::Compares(..) => None,
        }
    }

    pub fn holds(&self, record: &Record) -> bool {
        let found = record.get(self.field);
        let equals = |wanted: &str| match found {
            _ if self.field == Field::Files => is_edit_of(record, wanted),
            Some(Value::Text(hashes)) if self.field == Field::Commit => {
                hashes.split(',').any(|hash| is_same_commit(hash, wanted))
            }
            Some(Value::Text(text)) => {
                text == wanted || self.field.is_list() && text.split(',').any(|it| it == wanted)
            }
            Some(other) => other.to_string() == wanted,
            None => wanted.is_empty(),
        };
        let contains = |part| match self.field {
            Field::Files => edited_paths(record).iter().any(|it| it.to_lowercase().contains(part)),
            _ => found.is_some_and(|it| it.to_string().to_lowercase().contains(part)),
        };
        match &self.test {
            Test::Equals(value) => equals(value),
            Test::Differs(value) => !equals(value),
            Test::Contains(part) => contains(part),
            Test::Lacks(part) => !contains(part),
            Test::Compares(orders, bound) => found
                .and_then(|value| number_in(value)?.partial_cmp(bound))
                .is_some_and(|order| orders.contains(&order)),
        }
    }
}

/// Git prints only the start of a hash, and people copy more or less of it.
fn is_same_commit(printed: &str, wanted: &str) -> bool {
    let mut pairs = printed.bytes().zip(wanted.bytes());
    !wanted.is_empty() && pairs.all(|(left, right)| left.eq_ignore_ascii_case(&right))
}

/// A patch lists its files, and any other edit has its one path as its summary.
fn edited_paths(record: &Record) -> Vec<&str> {
    // Some histories do not say how a call went.
    if !matches!(record.outcome(), Some(Outcome::Ok | Outcome::Unknown)) {
        return Vec::new();
    }
    let is_edit = record.has(Field::Edited) || record.has(Field::LinesAdded);
    match record.text(Field::Files) {
        Some(files) => files.lines().filter_map(|line| line.splitn(3, ' ').nth(2)).collect(),
        None => Vec::from_iter(record.text(Field::Summary).filter(|_| is_edit)),
    }
}

/// Either path may be relative, so it is enough that one ends in the other.
fn is_edit_of(record: &Record, wanted: &str) -> bool {
    let plain = |path: &str| PathBuf::from(path.replace('\\', "/").trim_start_matches("./"));
    let is_wanted = |path: &&str| {
        let (edited, wanted) = (plain(path), plain(wanted));
        edited.ends_with(&wanted) || wanted.is_absolute() && wanted.ends_with(&edited)
    };
    let paths = edited_paths(record);
    if wanted.is_empty() { paths.is_empty() } else { paths.iter().any(is_wanted) }
}

fn number_in(value: &Value) -> Option<f64> {
    match value {
        Value::Int(number) => Some(*number as f64),
        Value::Float(number) => Some(*number),
        Value::Text(_) | Value::Bool(_) => None,
    }
}

impl std::str::FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Ordering::{Equal, Greater, Less};
        let (name, rest) = text.split_at(text.find(['!', '=', '~', '<', '>']).ok_or(FORMS)?);
        let field: Field = name.trim().parse()?;
        let operators = ["!=", "!~", ">=", "<=", "=", "~", ">", "<"];
        let operator = operators.into_iter().find(|it| rest.starts_with(it)).ok_or(FORMS)?;
        let value = &rest[operator.len()..];
        let test = match operator {
            "=" => Test::Equals(whole_value(field, value)?),
            "!=" => Test::Differs(whole_value(field, value)?),
            "~" => Test::Contains(part(field, value)?),
            "!~" => Test::Lacks(part(field, value)?),
            ">" => Test::Compares(&[Greater], bound(field, value)?),
            ">=" => Test::Compares(&[Greater, Equal], bound(field, value)?),
            "<" => Test::Compares(&[Less], bound(field, value)?),
            _ => Test::Compares(&[Less, Equal], bound(field, value)?),
        };
        Ok(Condition { field, test })
    }
}

fn whole_value(field: Field, value: &str) -> Result<String, String> {
    let name = field.name();
    let is_captured_text = matches!(field.class(), Class::Text(_));
    let has_wildcard =
        value.starts_with('*') || value.ends_with('*') || is_captured_text && value.contains('*');
    if has_wildcard {
        return Err(no_wildcards(field, value));
    }
    let is_home_path = value.starts_with("~/");
    if value.starts_with(['=', '~']) && !is_home_path {
        return Err(format!("write {name}=VALUE for \"equals\", or {name}~TEXT for \"contains\""));
    }
    if !value.is_empty() {
        require_word(field, |word| word == value)?;
        if field.is_number() {
            bound(field, value)?;
        }
        let is_hash =
            value.len() >= SHORTEST_HASH && value.bytes().all(|it| it.is_ascii_hexdigit());
        if field == Field::Commit && !is_hash {
            return Err(format!(
                "commit needs a hash, or at least {SHORTEST_HASH} of its first digits"
            ));
        }
    }
    Ok(value.to_owned())
}

fn part(field: Field, text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err(format!("~ needs a text. {}!= finds the records that have any", field.name()));
    }
    // A star at only one end can be meant as it stands, as in `rm -rf *`.
    if text.len() > 2 && text.starts_with('*') && text.ends_with('*') {
        return Err(no_wildcards(field, text));
    }
    let part = text.to_lowercase();
    require_word(field, |word| word.contains(&part))?;
    Ok(part)
}

fn no_wildcards(field: Field, pattern: &str) -> String {
    let text = pattern.split('*').find(|piece| !piece.is_empty()).unwrap_or("TEXT");
    format!("* is no wildcard here. For \"contains\", use {}~{text}", field.name())
}

fn bound(field: Field, text: &str) -> Result<f64, String> {
    let name = field.name();
    if !field.is_number() {
        return Err(format!("{name} is no number, so it takes only =, !=, ~ and !~"));
    }
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    number.ok_or_else(|| format!("{name} needs a plain number with no unit, and not {text:?}"))
}

/// Where a field has fixed words, one of them must fit.
fn require_word(field: Field, fits: impl Fn(&str) -> bool) -> Result<(), String> {
    let words = match field {
        Field::Source => Source::VARIANTS,
        Field::ToolType => ToolType::VARIANTS,
        Field::Outcome => Outcome::VARIANTS,
        Field::ErrorType => ErrorType::VARIANTS,
        Field::Check => Check::VARIANTS,
        Field::CheckOutcome => CheckOutcome::VARIANTS,
        Field::TurnCheck => TurnCheck::VARIANTS,
        Field::Fate | Field::EarlierFate => Fate::VARIANTS,
        Field::Risk => Risk::VARIANTS,
        Field::Correction => Correction::VARIANTS,
        Field::CacheMissCause => CacheMissCause::VARIANTS,
        _ => return Ok(()),
    };
    match words.iter().any(|word| fits(word)) {
        true => Ok(()),
        false => Err(format!("{} is one of {}", field.name(), words.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_means_what_it_says() {
        let mut call = Record::default();
        call.set(Field::Summary, "git push --FORCE a=b > log");
        call.set(Field::DurationMs, 900_i64);
        call.set(Field::CostUsd, 0.25);
        let holds = |text: &str| text.parse::<Condition>().unwrap().holds(&call);
        for text in ["summary~Force", "summary~a=b >", "summary!~pull", "error!~force", "error="] {
            assert!(holds(text), "{text}");
        }
        for text in ["duration_ms > 80", "duration_ms>=900", "duration_ms<=900", "cost_usd<0.3"] {
            assert!(holds(text), "{text}");
        }
        for text in ["summary=force", "summary!~force", "duration_ms>900", "wait_ms<1", "error~a"] {
            assert!(!holds(text), "{text}");
        }
    }

    #[test]
    fn a_likely_mistake_is_refused_with_advice() {
        for (text, advice) in [
            ("summary=*force*", "use summary~force"),
            ("summary!=git*push", "use summary~git"),
            ("summary~*force*", "use summary~force"),
            ("model=claude*", "use model~claude"),
            ("summary=~force", "summary~TEXT"),
            ("summary~", "needs a text"),
            ("summary>5", "summary is no number"),
            ("duration_ms>5s", "plain number"),
            ("duration_ms=>5", "plain number"),
            ("cost_usd>nan", "plain number"),
            ("duration_ms", "put quotes"),
            ("commit=HEAD", "needs a hash"),
            ("commit=1a", "at least 4"),
            ("risk~danger", "risk is one of force_push"),
        ] {
            let error = text.parse::<Condition>().unwrap_err();
            assert!(error.contains(advice), "{text}: {error}");
        }
    }
}
