//! Finds the folder that a chat's session worked in.
//!
//! A chat states only a hash of that folder's path. Recent versions write the path in a file above
//! the chat. For older ones, the hash picks it from the paths that are written elsewhere.

use std::path::Path;

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::paths::name_of;
use crate::agents::kit::history::{places, small_json_file};
use crate::system::config::file;

const ROOT_FILE: &str = ".project_root";
/// Old versions name a project's folder by the hash, which has this length.
const HASH_LENGTH: usize = 64;
const MAX_PATH: usize = 512;

fn has_hash(folder: &str, hash: &str) -> bool {
    hex::encode(digest(&SHA256, folder.as_bytes())) == hash
}

fn path_in(file: &Path) -> Option<String> {
    Some(file::read(file).ok()??.trim().to_owned())
}

/// Gives the name of its project if nothing states the folder.
pub fn working_folder(chat: &Path) -> Option<String> {
    let chats = chat.ancestors().take(3).find(|folder| folder.ends_with("chats"))?;
    let project = chats.parent()?;
    if let Some(folder) = path_in(&project.join(ROOT_FILE)) {
        return Some(folder);
    }
    let (name, own_folder) = (name_of(project), project.ancestors().nth(2)?);
    let registry = small_json_file(&own_folder.join("projects.json")).unwrap_or_default();
    let mut registered = registry["projects"].as_object().into_iter().flatten();
    if let Some((folder, _)) = registered.find(|(it, slug)| *slug == name || has_hash(it, name)) {
        return Some(folder.clone());
    }
    if name.len() != HASH_LENGTH {
        return Some(name.to_owned());
    }
    let trusted = small_json_file(&own_folder.join("trustedFolders.json")).unwrap_or_default();
    let trusted = trusted.as_object().into_iter().flat_map(|folders| folders.keys().cloned());
    let roots =
        ["tmp", "history"].map(|it| places::matching(own_folder, &format!("{it}/*/{ROOT_FILE}")));
    let roots = roots.iter().flatten().filter_map(|file| path_in(file));
    trusted.chain(roots).find(|folder| has_hash(folder, name))
}

/// The folder with this hash, if one of a call's arguments is a path inside it.
pub fn folder_in<'a>(arguments: &'a Value, hash: &str) -> Option<&'a str> {
    let texts = arguments.as_object()?.values().filter_map(Value::as_str);
    let is_path = |text: &&str| text.starts_with('/') || text.get(1..2) == Some(":");
    texts.filter(|text| text.len() <= MAX_PATH).filter(is_path).find_map(|path| {
        let parents = path.match_indices(['/', '\\']).map(|(end, _)| &path[..end]);
        parents.chain([path]).find(|folder| has_hash(folder, hash))
    })
}
