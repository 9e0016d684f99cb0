//! Carries the fields that only describe something, such as its summary or its exit code.
//!
//! Settling decides nothing by them, so a new one needs no new code on its way to the store.

use crate::model::record::{Field, Record, Value};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details(pub(super) Record);

impl Details {
    /// Empty text is no value.
    pub fn set(&mut self, field: Field, value: impl Into<Value>) {
        self.0.set(field, value);
    }

    pub fn set_some(&mut self, field: Field, value: Option<impl Into<Value>>) {
        self.0.set_some(field, value);
    }

    /// Sets a field that has no value yet.
    pub fn fill(&mut self, field: Field, value: Option<impl Into<Value>>) {
        self.0.fill(field, value);
    }

    /// Takes from `other` those of `fields` that have no value yet.
    pub fn fill_from(&mut self, other: &Details, fields: &[Field]) {
        self.0.fill_from(&other.0, fields);
    }

    /// Takes every value of `other`, over its own.
    pub fn overlay(&mut self, other: &Details) {
        self.0.overlay(&other.0);
    }

    pub fn remove(&mut self, fields: &[Field]) {
        self.0.retain(|field| !fields.contains(&field));
    }

    /// A copy of some of its fields.
    pub fn only(&self, fields: &[Field]) -> Details {
        let mut chosen = Details::default();
        chosen.fill_from(self, fields);
        chosen
    }

    pub fn has(&self, field: Field) -> bool {
        self.0.has(field)
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        self.0.text(field)
    }

    /// A field's text, or "" where it is absent.
    pub fn str(&self, field: Field) -> &str {
        self.0.str(field)
    }

    pub fn int(&self, field: Field) -> Option<i64> {
        self.0.int(field)
    }

    /// Lets redaction go over every field.
    pub fn clean(&mut self, clean: impl FnOnce(&mut Record)) {
        clean(&mut self.0);
    }
}
