//! Tells the JSON that people write, which is kept, from the stricter JSON that the agents read.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstObject, CstRootNode};
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::system::config::file;

/// The members that `init` edits.
const EDITED: [&str; 6] = ["hooks", "env", "telemetry", "mcpServers", "mcp", "statusLine"];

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

/// A settings file's content, or null if there is no such file.
pub fn read_json(path: &Path) -> Result<Value> {
    let text = file::read(path)?.unwrap_or_default();
    Ok(parse(file::without_bom(&text), path)?.to_serde_value().unwrap_or_default())
}

/// What an agent takes beyond plain JSON.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Plain,
    WithByteOrderMark,
    /// Anything else that is not plain JSON keeps this agent from starting.
    WithComments,
}

impl Dialect {
    /// Why an agent cannot use a file that [`parse`] takes, if it cannot.
    pub fn why_unusable(self, text: &str, path: &Path) -> Option<String> {
        let body = file::without_bom(text);
        let (line, what) = match self.first_fault(body) {
            Some(fault) => fault,
            None if body != text && self != Dialect::WithByteOrderMark => (1, "a byte-order mark"),
            None => return None,
        };
        let harm = match self {
            Dialect::WithComments => "keeps the agent from starting",
            _ => "makes the agent ignore the whole file",
        };
        Some(format!("{}, line {line}: {what} {harm}", path.display()))
    }

    fn first_fault(self, body: &str) -> Option<(usize, &'static str)> {
        if self == Dialect::WithComments {
            let options = ParseOptions { allow_trailing_commas: false, ..ParseOptions::default() };
            let error = CstRootNode::parse(body, &options).err()?;
            Some((error.line_display(), "a trailing comma"))
        } else {
            let error = serde_json::from_str::<IgnoredAny>(body).err()?;
            Some((error.line(), "a comment or a trailing comma"))
        }
    }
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
