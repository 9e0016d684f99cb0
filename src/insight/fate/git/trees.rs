//! Lists the files that a commit changes, and reads their texts.

use std::path::Path;

use anyhow::Result;
use gix::bstr::{BString, ByteSlice};
use gix::diff::tree::recorder::Change;
use gix::diff::tree::{Recorder, State};
use gix::objs::TreeRefIter;
use gix::{ObjectId, Repository, Tree};

/// A larger file is data, or was made by a program.
pub const MAX_FILE_SIZE: u64 = 2 << 20;

pub struct ChangedFile {
    pub path: BString,
    /// What it was in each parent, none of which has it as it is now.
    pub before: Vec<Option<ObjectId>>,
    pub after: Option<ObjectId>,
}

impl ChangedFile {
    pub fn is_new(&self) -> bool {
        self.before.iter().all(Option::is_none)
    }
}

fn tree_of(repository: &Repository, commit: Option<ObjectId>) -> Result<Tree<'_>> {
    Ok(match commit {
        Some(id) => repository.find_commit(id)?.tree()?,
        None => repository.empty_tree(),
    })
}

pub fn file_in(repository: &Repository, commit: ObjectId, path: &Path) -> Result<Option<ObjectId>> {
    let entry = tree_of(repository, Some(commit))?.lookup_entry_by_path(path)?;
    Ok(entry.filter(|it| it.mode().is_blob()).map(|it| it.object_id()))
}

fn in_first_parent(change: Change) -> Option<ChangedFile> {
    let blob = |mode: gix::objs::tree::EntryMode, id| mode.is_blob().then_some(id);
    let (path, before, after) = match change {
        Change::Addition { entry_mode, oid, path, .. } => (path, None, blob(entry_mode, oid)),
        Change::Deletion { entry_mode, oid, path, .. } => (path, blob(entry_mode, oid), None),
        Change::Modification { previous_entry_mode, previous_oid, entry_mode, oid, path } => {
            (path, blob(previous_entry_mode, previous_oid), blob(entry_mode, oid))
        }
    };
    (before != after).then(|| ChangedFile { path, before: vec![before], after })
}

/// A merge changes only the files that it has not taken whole from one side.
pub fn changed_files(
    repository: &Repository,
    commit: ObjectId,
    parents: &[ObjectId],
    is_wanted: impl Fn(&ChangedFile) -> bool,
) -> Result<Vec<ChangedFile>> {
    let trees =
        [tree_of(repository, parents.first().copied())?, tree_of(repository, Some(commit))?];
    let [old, new] = trees.each_ref().map(|it| TreeRefIter::from_bytes(&it.data, commit.kind()));
    let mut recorder = Recorder::default();
    gix::diff::tree(old, new, State::default(), &repository.objects, &mut recorder)?;
    let mut files = Vec::from_iter(recorder.records.into_iter().filter_map(in_first_parent));
    files.retain(is_wanted);
    for parent in parents.iter().skip(1) {
        for file in &mut files {
            file.before.push(file_in(repository, *parent, &file.path.to_path_lossy())?);
        }
    }
    files.retain(|file| !file.before.contains(&file.after));
    Ok(files)
}

/// A file that is absent is empty. One that is too large, or is no text, gives `None`.
pub fn text_of(repository: &Repository, blob: Option<ObjectId>) -> Result<Option<Vec<u8>>> {
    let Some(blob) = blob else { return Ok(Some(Vec::new())) };
    if repository.find_header(blob)?.size() > MAX_FILE_SIZE {
        return Ok(None);
    }
    let bytes = repository.find_blob(blob)?.take_data();
    Ok(memchr::memchr(0, &bytes).is_none().then_some(bytes))
}
