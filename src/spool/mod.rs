//! The hand-over from hooks to the daemon.
//!
//! One file a payload, in `spool/`, named by its event id. It holds one line of JSON (the [`Header`]) and then the
//! payload as it came. A file is written under its name plus `.part` and then renamed, without fsync.
//!
//! Two side files carry counts as their length, so that a hook need not read them: `spool.tally` has a byte for
//! each block in the spool, and `spool.refused` a byte for each payload that was turned away.

mod bin;
pub mod hook;
mod stdin;
pub mod wake;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use bin::Bin;

use crate::home::Home;
use crate::platform::{self, Container};
use crate::record::time::{self, MINUTE};
use crate::record::{EventId, Tags};

pub const FORMAT: u32 = 1;
/// The largest payload that is read whole.
pub const MAX_PAYLOAD: usize = 32 << 20;
/// How much is read of each end of a larger one: agents put their ids first and last.
pub const KEPT_END: usize = 64 << 10;
pub const CAP_BYTES: u64 = 1 << 30;
const BLOCK: u64 = 4096;
const MAX_HEADER: usize = 16 << 10;
/// The size of a folder that has held a few thousand files.
const GROWN_FOLDER: u64 = 128 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// The value of `--agent`.
    pub agent: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub notify: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_app: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    /// Those of the variables that give a caller away which were set in the hook's environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// Where the hook ran, which tells a transcript that is gone from one in a container.
    #[serde(default, rename = "mounts", skip_serializing_if = "Option::is_none")]
    pub container: Option<Container>,
}

pub struct Entry {
    /// `None` for a torn file.
    pub header: Option<Header>,
    pub payload: Vec<u8>,
    /// The end of a payload over the limit, whose start alone is in `payload`.
    pub tail: Option<Vec<u8>>,
}

pub struct Spool {
    folder: PathBuf,
}

impl Spool {
    pub fn of(home: &Home) -> Spool {
        Spool { folder: home.state("spool") }
    }

    fn path(&self, id: EventId) -> PathBuf {
        self.folder.join(id.to_string())
    }

    fn side_file(&self, extension: &str) -> io::Result<File> {
        let path = self.folder.with_extension(extension);
        let open = || platform::append_to_private_file(&path);
        open().or_else(|_| platform::create_private_dir(&self.folder).and_then(|()| open()))
    }

    /// Writes one payload, which `fill` supplies after the header.
    pub fn put(
        &self,
        id: EventId,
        header: &Header,
        fill: impl FnOnce(&mut io::BufWriter<File>) -> io::Result<u64>,
    ) -> io::Result<()> {
        let mut tally = self.side_file("tally")?;
        if tally.seek(SeekFrom::End(0))? * BLOCK >= CAP_BYTES {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let done = self.path(id);
        let draft = done.with_extension("part");
        let create = || platform::create_private_file(&draft);
        let write = || {
            let file = create()
                .or_else(|_| platform::create_private_dir(&self.folder).and_then(|()| create()))?;
            let mut file = io::BufWriter::new(file);
            serde_json::to_writer(&mut file, header)?;
            file.write_all(b"\n")?;
            let size = fill(&mut file)?;
            file.flush()?;
            fs::rename(&draft, &done).map(|()| size)
        };
        let size = write().inspect_err(|_| drop(fs::remove_file(&draft)))?;
        let _ = tally.write_all(&vec![0; (size / BLOCK + 1) as usize]);
        Ok(())
    }

    pub fn count_refusal(&self) -> io::Result<()> {
        let refused = self.side_file("refused")?;
        refused.lock()?;
        // A hole takes no block, so this works on a full disk.
        refused.set_len(refused.metadata()?.len() + 1)
    }

    /// Makes the file that counts refusals, while there is room for its name.
    pub fn prepare_for_refusals(&self) {
        let _ = self.side_file("refused");
    }

    /// How many payloads the cap or a full disk has turned away.
    pub fn refused(&self) -> u64 {
        fs::metadata(self.folder.with_extension("refused")).map_or(0, |found| found.len())
    }

    /// The waiting payloads, oldest first. A draft that a killed hook left behind joins them after a minute.
    pub fn list(&self) -> io::Result<Vec<EventId>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other?,
        };
        let now = time::now();
        let mut ids = Vec::new();
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.to_str().unwrap_or_default();
            match name.strip_suffix(".part").and_then(EventId::parse) {
                // Its hook's clock may have been ahead.
                Some(id) if id.head().abs_diff(now) > MINUTE.unsigned_abs() => {
                    ids.extend(fs::rename(entry.path(), self.path(id)).map(|()| id))
                }
                _ => ids.extend(EventId::parse(name)),
            }
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    pub fn read(&self, id: EventId) -> io::Result<Entry> {
        let mut file = platform::open_regular(&self.path(id))?;
        let length = file.metadata()?.len() as usize;
        let oversize = length > MAX_PAYLOAD + MAX_HEADER;
        let mut payload = vec![0; if oversize { KEPT_END } else { length }];
        file.read_exact(&mut payload)?;
        let mut tail = None;
        if oversize {
            file.seek(SeekFrom::End(-(KEPT_END as i64)))?;
            file.read_to_end(tail.insert(Vec::new()))?;
        }
        let line_end = memchr::memchr(b'\n', &payload).map_or(0, |at| at + 1);
        let header = serde_json::from_slice(&payload[..line_end]).ok();
        payload.drain(..line_end);
        Ok(Entry { header, payload, tail })
    }

    pub fn remove(&self, id: EventId) -> io::Result<()> {
        match fs::remove_file(self.path(id)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    /// A folder keeps the size that a backlog gave it, and every listing reads all of it. The next hook makes a new one.
    pub fn shrink(&self) {
        if fs::metadata(&self.folder).is_ok_and(|folder| folder.len() > GROWN_FOLDER) {
            // It fails unless the folder is empty.
            let _ = fs::remove_dir(&self.folder);
        }
    }

    /// Sets the tally to what the waiting files take up. Hooks only ever add to it.
    pub fn recount(&self) -> io::Result<()> {
        // Far below the cap its exact value does not matter, and counting costs a call for each file.
        if fs::metadata(self.folder.with_extension("tally"))
            .is_ok_and(|tally| tally.len() * BLOCK > CAP_BYTES / 16)
        {
            let blocks = self
                .list()?
                .into_iter()
                .filter_map(|id| fs::metadata(self.path(id)).ok())
                .map(|file| file.len() / BLOCK + 1);
            self.side_file("tally")?.set_len(blocks.sum())?;
        }
        Ok(())
    }
}
