//! Keeps the tools' schemas to what every client understands.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool};
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};

/// Formats such as `uint` name Rust's types, and a client's validator warns of each one.
pub fn drop_formats(tool: &mut Tool) {
    for schema in [&mut tool.input_schema].into_iter().chain(&mut tool.output_schema) {
        *schema = Arc::new(without_formats(schema));
    }
}

fn without_formats(object: &JsonObject) -> JsonObject {
    let mut schema = Schema::from(object.clone());
    RecursiveTransform(|part: &mut Schema| drop(part.remove("format"))).transform(&mut schema);
    std::mem::take(schema.ensure_object())
}
