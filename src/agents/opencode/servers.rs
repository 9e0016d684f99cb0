//! Tells an MCP tool's server from its name, which nothing but the configured names can do.

use std::path::Path;

use crate::agents::kit::install::read_json;

pub const CONFIG_FILES: [&str; 2] = ["opencode.json", "opencode.jsonc"];

/// Splits `SERVER_TOOL`. In that name a server has `_` for all but letters, digits and dashes.
pub fn split_mcp_name<'a>(name: &'a str, servers: &'a [String]) -> Option<(&'a str, &'a str)> {
    let tool_of = |server: &'a String| {
        let spelling = server.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_");
        Some((server.as_str(), name.strip_prefix(&spelling)?.strip_prefix('_')?))
    };
    servers.iter().filter_map(tool_of).max_by_key(|(server, _)| server.len())
}

/// The servers that a session in this folder would have today.
pub fn configured(user_folder: Option<&Path>, working_folder: &Path) -> Vec<String> {
    let of_project =
        working_folder.ancestors().flat_map(|it| [it.to_owned(), it.join(".opencode")]);
    let folders = user_folder.map(Path::to_owned).into_iter().chain(of_project);
    let mut names = Vec::new();
    for file in folders.flat_map(|folder| CONFIG_FILES.map(|name| folder.join(name))) {
        let config = read_json(&file).unwrap_or_default();
        names.extend(config["mcp"].as_object().into_iter().flat_map(|all| all.keys().cloned()));
    }
    names
}
