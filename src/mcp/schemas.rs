//! Keeps the tools' schemas short, true of lean answers, and to what every client understands.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool};
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::{Value, json};

use super::lean::ALL_FIELDS;

pub fn adapt(tool: &mut Tool) {
    let mut input = transformed(&tool.input_schema, shorten_argument);
    let all_fields = json!({"type": "boolean", "description": "Also give ids, minor fields, zeros, nulls and all digits."});
    input.entry("properties").or_insert(json!({}))[ALL_FIELDS] = all_fields;
    tool.input_schema = Arc::new(input);
    if let Some(output) = &mut tool.output_schema {
        // A lean answer can lack any field.
        let mut lenient = transformed(output, |part| drop(part.remove("required")));
        lenient.insert("required".to_owned(), json!(["notice", "truncated", "data"]));
        *output = Arc::new(lenient);
    }
}

/// An argument that is not wanted is left out, so a model need not read that it may be null.
fn shorten_argument(part: &mut Schema) {
    if part.get("default").is_some_and(|default| default.is_null() || *default == json!([])) {
        part.remove("default");
    }
    if let Some(Value::Array(types)) = part.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        part.insert("type".to_owned(), only.clone());
    }
}

fn transformed(object: &JsonObject, change: fn(&mut Schema)) -> JsonObject {
    let mut schema = Schema::from(object.clone());
    RecursiveTransform(|part: &mut Schema| {
        // Formats such as `uint` name Rust's types, and a client's validator warns of each one.
        // The dialect is the one that MCP assumes.
        for keyword in ["format", "minimum", "$schema"] {
            part.remove(keyword);
        }
        change(part);
    })
    .transform(&mut schema);
    std::mem::take(schema.ensure_object())
}
