//! Lets a payload in or leaves it out, by the capture rules and by where its session has been.

use anyhow::Result;

use super::pipeline::Pipeline;
use crate::agents::WorkingFolder;
use crate::insight::capture::Folder;
use crate::model::event::{Note, Place};
use crate::model::record::Field;
use crate::store::{Counter, Placement, SessionName};

pub struct Admission {
    pub is_kept: bool,
    /// The sessions and threads that this payload has placed. Native telemetry may wait for them.
    pub newly_placed: Vec<String>,
}

impl Pipeline {
    /// Paths that came over HTTP are not opened, so `is_local` says whether the disk may be asked.
    pub fn admit(
        &mut self,
        place: &Place,
        folder: Option<&WorkingFolder>,
        is_local: bool,
    ) -> Result<Admission> {
        let mut admission = Admission { is_kept: true, newly_placed: Vec::new() };
        if !self.rules.are_set() {
            return Ok(admission);
        }
        let thread_ids = [place.session.as_deref(), place.subagent.as_deref()];
        let thread_ids = Vec::from_iter(thread_ids.into_iter().flatten());
        let earlier = match thread_ids.first() {
            Some(id) => self.placement_of(id)?,
            None => None,
        };
        let main_paths = folder.into_iter().flat_map(|it| it.launched_in.iter().chain([&it.path]));
        let mut folders = self.folders_at(main_paths, is_local);
        let at_start = match earlier {
            Some(placement) => placement,
            None if folders.is_empty() => {
                // It is in no folder that is excluded, and in none that is wanted.
                admission.is_kept = !self.rules.allows_only_some();
                return Ok(admission);
            }
            None => {
                // The daemon may have run since before a link was made.
                self.rules.follow_links();
                self.rules.place_new(&folders)
            }
        };
        folders.extend(self.folders_at(folder.into_iter().flat_map(|it| &it.others), is_local));
        let placement = self.rules.place_again(at_start, &folders);
        admission.is_kept = placement.is_kept();
        for id in thread_ids {
            if self.writer.placement(id)? != Some(placement) {
                self.writer.set_placement(id, placement)?;
                admission.newly_placed.push(id.to_owned());
            }
        }
        if !admission.is_kept && earlier != Some(placement) && place.session.is_some() {
            self.writer.count(Counter::SessionsLeftOut, 1);
            self.stop_capturing(place)?;
        }
        Ok(admission)
    }

    /// The rules cannot judge a record that names no folder. It may be of a session that is left
    /// out, so it loses the fields that could show that session's work.
    pub fn strip_unjudged(&self, note: &mut Note) {
        if self.rules.are_set() {
            note.details.remove(&[Field::Summary]);
            note.place.project = None;
            note.place.tags = None;
        }
    }

    /// A subagent's thread is left out with its session.
    pub fn placement_of(&self, thread_id: &str) -> Result<Option<Placement>> {
        let session_id = self.writer.session_of_thread(thread_id)?;
        let placement = self.writer.placement(session_id.as_deref().unwrap_or(thread_id))?;
        Ok(placement.filter(|placement| self.rules.upholds(*placement)))
    }

    fn folders_at<'a>(
        &mut self,
        paths: impl Iterator<Item = &'a String>,
        is_local: bool,
    ) -> Vec<Folder> {
        let find = |path: &String| match is_local {
            true => self.folders.on_disk(path),
            false => Folder::as_written(path),
        };
        paths.filter_map(find).collect()
    }

    /// A session that was captured until now would go on reading its transcripts.
    fn stop_capturing(&mut self, cause: &Place) -> Result<()> {
        let name = &SessionName::at(cause);
        if self.sessions.is_open(name) {
            self.with_session(name, |live, _| {
                live.stop_following();
                live.session.stop_watching(cause.time);
            })?;
        }
        Ok(())
    }
}
