//! Defines the shapes of which an agent's typed rows are made.
//!
//! A history's format is internal to its agent, so a value of another shape is simply absent. Text
//! is borrowed from the row unless it has escapes, and a key that no type names is never built.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::value::MapAccessDeserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::enrich::json::{self, ABSURD};

/// What a type makes of each kind of JSON value. By default it passes over the value.
trait Shape<'a>: Default {
    fn of_text(_text: &str) -> Self {
        Self::default()
    }

    fn of_borrowed_text(text: &'a str) -> Self {
        Self::of_text(text)
    }

    fn of_number(_number: f64) -> Self {
        Self::default()
    }

    fn of_flag(_flag: bool) -> Self {
        Self::default()
    }

    fn of_list<L: SeqAccess<'a>>(list: L) -> Result<Self, L::Error> {
        IgnoredAny.visit_seq(list).map(|_| Self::default())
    }

    fn of_object<O: MapAccess<'a>>(object: O) -> Result<Self, O::Error> {
        IgnoredAny.visit_map(object).map(|_| Self::default())
    }
}

struct Tolerant<S>(PhantomData<S>);

impl<'a, S: Shape<'a>> Visitor<'a> for Tolerant<S> {
    type Value = S;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<S, E> {
        Ok(S::default())
    }

    fn visit_bool<E>(self, flag: bool) -> Result<S, E> {
        Ok(S::of_flag(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<S, E> {
        Ok(S::of_number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<S, E> {
        Ok(S::of_number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<S, E> {
        Ok(S::of_number(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<S, E> {
        Ok(S::of_text(text))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<S, E> {
        Ok(S::of_borrowed_text(text))
    }

    fn visit_seq<L: SeqAccess<'a>>(self, list: L) -> Result<S, L::Error> {
        S::of_list(list)
    }

    fn visit_map<O: MapAccess<'a>>(self, object: O) -> Result<S, O::Error> {
        S::of_object(object)
    }
}

macro_rules! deserialize_tolerantly {
    ($($shape:ty $(where $inner:ident)?;)*) => {$(
        impl<'de: 'a, 'a $(, $inner)?> Deserialize<'de> for $shape where $shape: Shape<'de> {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(Tolerant(PhantomData))
            }
        }
    )*};
}

deserialize_tolerantly! {
    Text<'a>;
    Flag;
    Number;
    TextSize;
    Words<'a>;
    Object<T> where T;
    TextOr<'a, T> where T;
    List<T> where T;
    Members<'a, T> where T;
    Blocks<'a, T> where T;
}

/// Reads a member so that `None` means only that its key is missing.
pub fn even_if_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text<'a>(Option<Cow<'a, str>>);

impl Text<'_> {
    /// Text that is not empty.
    pub fn get(&self) -> Option<&str> {
        self.stated().filter(|text| !text.is_empty())
    }

    /// Any text, even an empty one.
    pub fn stated(&self) -> Option<&str> {
        self.0.as_deref()
    }

    /// Gives "" where it is absent.
    pub fn str(&self) -> &str {
        self.stated().unwrap_or_default()
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Text<'a> {
        Text(Some(text.into()))
    }
}

impl PartialEq<&str> for Text<'_> {
    fn eq(&self, other: &&str) -> bool {
        self.stated() == Some(other)
    }
}

impl<'de: 'a, 'a> Shape<'de> for Text<'a> {
    fn of_text(text: &str) -> Self {
        Text(Some(text.to_owned().into()))
    }

    fn of_borrowed_text(text: &'de str) -> Self {
        text.into()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Flag(pub Option<bool>);

impl Flag {
    pub fn is_set(self) -> bool {
        self.0 == Some(true)
    }
}

impl Shape<'_> for Flag {
    fn of_text(text: &str) -> Flag {
        Flag(text.parse().ok())
    }

    fn of_flag(flag: bool) -> Flag {
        Flag(Some(flag))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Number {
    #[default]
    Absent,
    Stated(f64),
    /// Something else stands in its place.
    Unfit,
}

impl Number {
    pub fn is_absent(self) -> bool {
        self == Number::Absent
    }

    pub fn float(self) -> Option<f64> {
        match self {
            Number::Stated(number) => Some(number),
            Number::Absent | Number::Unfit => None,
        }
    }

    /// A whole number, which is bounded so that sums cannot overflow.
    pub fn int(self) -> Option<i64> {
        json::bounded_int(self.float()?)
    }

    /// A count of tokens, which is 0 if it is not stated and [`ABSURD`] if it is no count.
    pub fn count(self) -> i64 {
        match self.int() {
            Some(count) if count >= 0 => count,
            _ if self.is_absent() => 0,
            _ => ABSURD,
        }
    }
}

impl<'de> Shape<'de> for Number {
    fn of_text(text: &str) -> Number {
        text.parse().map_or(Number::Unfit, Number::Stated)
    }

    fn of_number(number: f64) -> Number {
        Number::Stated(number)
    }

    fn of_flag(_: bool) -> Number {
        Number::Unfit
    }

    fn of_list<L: SeqAccess<'de>>(list: L) -> Result<Number, L::Error> {
        IgnoredAny.visit_seq(list).map(|_| Number::Unfit)
    }

    fn of_object<O: MapAccess<'de>>(object: O) -> Result<Number, O::Error> {
        IgnoredAny.visit_map(object).map(|_| Number::Unfit)
    }
}

/// An object. Where there is none, all its members are absent.
#[derive(Debug, Default)]
pub struct Object<T> {
    members: T,
    is_there: bool,
}

impl<T> Object<T> {
    pub fn get(&self) -> Option<&T> {
        self.is_there.then_some(&self.members)
    }

    pub fn into_members(self) -> T {
        self.members
    }
}

impl<T> Deref for Object<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.members
    }
}

impl<'de, T: Deserialize<'de> + Default> Shape<'de> for Object<T> {
    fn of_object<O: MapAccess<'de>>(object: O) -> Result<Self, O::Error> {
        Ok(Object { members: T::deserialize(MapAccessDeserializer::new(object))?, is_there: true })
    }
}

/// A value that is text in some rows and an object in others.
#[derive(Debug, Default)]
pub struct TextOr<'a, T> {
    pub as_text: Text<'a>,
    pub as_object: Object<T>,
}

impl<T> Deref for TextOr<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.as_object
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de> + Default> Shape<'de> for TextOr<'a, T> {
    fn of_text(text: &str) -> Self {
        TextOr { as_text: Text::of_text(text), ..Self::default() }
    }

    fn of_borrowed_text(text: &'de str) -> Self {
        TextOr { as_text: text.into(), ..Self::default() }
    }

    fn of_object<O: MapAccess<'de>>(object: O) -> Result<Self, O::Error> {
        Ok(TextOr { as_text: Text::default(), as_object: Object::of_object(object)? })
    }
}

#[derive(Debug)]
pub struct List<T>(Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        List(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Shape<'de> for List<T> {
    fn of_list<L: SeqAccess<'de>>(mut list: L) -> Result<Self, L::Error> {
        let mut items = Vec::with_capacity(1);
        while let Some(item) = list.next_element()? {
            items.push(item);
        }
        Ok(List(items))
    }
}

/// The members of an object whose keys are not known beforehand.
#[derive(Debug, Default)]
pub struct Members<'a, T>(Vec<(Text<'a>, T)>);

impl<T> Members<'_, T> {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.iter().map(|(key, value)| (key.str(), value))
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de> + Default> Shape<'de> for Members<'a, T> {
    fn of_object<O: MapAccess<'de>>(mut object: O) -> Result<Self, O::Error> {
        let members = std::iter::from_fn(|| object.next_entry().transpose());
        members.collect::<Result<_, _>>().map(Members)
    }
}

/// A message's content, which is a list of blocks, or one that stands alone.
#[derive(Debug, Default)]
pub struct Blocks<'a, T> {
    blocks: List<TextOr<'a, T>>,
    pub is_list: bool,
}

impl<'a, T> Blocks<'a, T> {
    fn of_one(block: TextOr<'a, T>) -> Self {
        Blocks { blocks: List(vec![block]), is_list: false }
    }
}

impl<'a, T> Deref for Blocks<'a, T> {
    type Target = [TextOr<'a, T>];

    fn deref(&self) -> &Self::Target {
        &self.blocks
    }
}

/// A block of content that can hold text.
pub trait HasText {
    fn text(&self) -> &str;
}

impl<T: HasText> HasText for TextOr<'_, T> {
    fn text(&self) -> &str {
        self.as_text.stated().unwrap_or_else(|| self.as_object.text())
    }
}

/// Its text is that of the first block that has any.
impl<T: HasText> HasText for Blocks<'_, T> {
    fn text(&self) -> &str {
        self.iter().map(HasText::text).find(|text| !text.is_empty()).unwrap_or_default()
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de> + Default> Shape<'de> for Blocks<'a, T> {
    fn of_text(text: &str) -> Self {
        Blocks::of_one(TextOr::of_text(text))
    }

    fn of_borrowed_text(text: &'de str) -> Self {
        Blocks::of_one(TextOr::of_borrowed_text(text))
    }

    fn of_list<L: SeqAccess<'de>>(list: L) -> Result<Self, L::Error> {
        Ok(Blocks { blocks: List::of_list(list)?, is_list: true })
    }

    fn of_object<O: MapAccess<'de>>(object: O) -> Result<Self, O::Error> {
        TextOr::of_object(object).map(Blocks::of_one)
    }
}

/// The bytes of text in a value, as [`json::text_size`] counts them. The text is not kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextSize(pub usize);

impl<'de> Shape<'de> for TextSize {
    fn of_text(text: &str) -> TextSize {
        TextSize(text.len())
    }

    fn of_list<L: SeqAccess<'de>>(mut list: L) -> Result<TextSize, L::Error> {
        let mut sum = 0;
        while let Some(TextSize(size)) = list.next_element()? {
            sum += size;
        }
        Ok(TextSize(sum))
    }

    fn of_object<O: MapAccess<'de>>(mut object: O) -> Result<TextSize, O::Error> {
        let mut sum = 0;
        while let Some((TextSize(_), TextSize(size))) = object.next_entry()? {
            sum += size;
        }
        Ok(TextSize(sum))
    }
}

/// Of any value, what [`json::first_text`] and [`json::text_size`] give.
#[derive(Debug, Default)]
pub struct Words<'a> {
    first: Text<'a>,
    pub size: usize,
}

impl HasText for Words<'_> {
    fn text(&self) -> &str {
        self.first.str()
    }
}

impl<'de: 'a, 'a> Shape<'de> for Words<'a> {
    fn of_text(text: &str) -> Self {
        Words { first: Text::of_text(text), size: text.len() }
    }

    fn of_borrowed_text(text: &'de str) -> Self {
        Words { first: text.into(), size: text.len() }
    }

    fn of_list<L: SeqAccess<'de>>(mut list: L) -> Result<Self, L::Error> {
        let mut words = Words::default();
        while let Some(Words { first, size }) = list.next_element()? {
            words.size += size;
            if first.get().is_some() {
                let rest = TextSize::of_list(list)?;
                return Ok(Words { first, size: words.size + rest.0 });
            }
        }
        Ok(words)
    }

    fn of_object<O: MapAccess<'de>>(mut object: O) -> Result<Self, O::Error> {
        let (mut words, mut best_rank) = (Words::default(), json::TEXT_KEYS.len());
        while let Some(key) = object.next_key::<Text>()? {
            match json::TEXT_KEYS[..best_rank].iter().position(|it| key == *it) {
                Some(rank) => {
                    let Words { first, size } = object.next_value()?;
                    words = Words { first, size: words.size + size };
                    best_rank = rank;
                }
                None => words.size += object.next_value::<TextSize>()?.0,
            }
        }
        Ok(words)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::enrich::json::Lenient;

    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Row<'a> {
        #[serde(borrow)]
        text: Text<'a>,
        flag: Flag,
        number: Number,
        words: Words<'a>,
        list: List<Text<'a>>,
        object: Object<Members<'a, Number>>,
    }

    #[test]
    fn each_shape_reads_any_value_as_the_untyped_reads_do() {
        for value in [
            json!(null),
            json!(true),
            json!("true"),
            json!(""),
            json!("12"),
            json!("a\n\u{e9}"),
            json!(-3),
            json!(2.6),
            json!(1e300),
            json!([]),
            json!(["", {"type": "image", "data": "AAAA"}, {"text": "b\t"}, "c"]),
            json!({"message": "m", "content": [{"text": "c"}], "other": {"deep": ["d"]}}),
            json!({"content": "c", "text": null}),
        ] {
            let keys = ["text", "flag", "number", "words", "list", "object"];
            let untyped = Value::from_iter(keys.map(|key| (key, value.clone())));
            let bytes = untyped.to_string().into_bytes();
            let row: Row = json::borrowed_row(&bytes).unwrap();
            assert_eq!(row.text.get(), untyped.text("text"), "{value}");
            assert_eq!(row.flag.is_set(), untyped.is_true("flag"), "{value}");
            assert_eq!(row.number.int(), untyped.int("number"), "{value}");
            assert_eq!(row.number.count(), untyped.count("number"), "{value}");
            assert_eq!(row.words.text(), json::first_text(&value), "{value}");
            assert_eq!(row.words.size, json::text_size(&value), "{value}");
            assert_eq!(row.list.len(), untyped.items("list").len(), "{value}");
            assert_eq!(row.object.get().is_some(), value.is_object(), "{value}");
        }
    }
}
