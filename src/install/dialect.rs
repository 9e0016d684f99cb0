//! Tells the JSON that people write, which is kept, from the stricter JSON that the agents read.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstObject, CstRootNode};
use serde::de::IgnoredAny;

use crate::config::file;

/// The members that `init` edits.
const EDITED: [&str; 3] = ["hooks", "env", "mcpServers"];

pub fn parse(text: &str, path: &Path) -> Result<CstRootNode> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    CstRootNode::parse(text, &options).map_err(|error| {
        file::fault(
            text,
            path,
            error.range().start,
            &format!("the file is not valid JSON: {}", error.kind()),
        )
    })
}

/// Why an agent passes over a whole file that [`parse`] takes, if it does.
pub fn why_ignored(text: &str, path: &Path, reads_byte_order_mark: bool) -> Option<String> {
    let body = file::without_bom(text);
    let (line, what) = match serde_json::from_str::<IgnoredAny>(body) {
        Err(error) => (error.line(), "a comment or a trailing comma"),
        Ok(_) if body != text && !reads_byte_order_mark => (1, "a byte-order mark"),
        Ok(_) => return None,
    };
    Some(format!("{}, line {line}: {what} makes the agent ignore the whole file", path.display()))
}

/// An edit would go to the first of two members with one name, and the agent reads the last.
pub fn refuse_repeated_keys(settings: &CstObject) -> Result<()> {
    let names = |object: CstObject| {
        object.properties().into_iter().filter_map(|member| member.decoded_name())
    };
    let sections = names(settings.clone()).filter(|name| EDITED.contains(&name.as_str()));
    let events = settings
        .object_value("hooks")
        .into_iter()
        .flat_map(names)
        .map(|event| format!("hooks.{event}"));
    let mut seen = HashSet::new();
    match sections.chain(events).find(|name| !seen.insert(name.clone())) {
        Some(name) => bail!("{name:?} is given twice, and the agent reads only one; merge them"),
        None => Ok(()),
    }
}
