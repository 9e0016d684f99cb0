//! Hands payloads over from hooks to the daemon.
//!
//! A hook appends its payload to the open log, `spool/open`, without fsync. The rest of that folder
//! is ready to be stored: sealed logs, and payloads that have a file of their own. Such a file is
//! written under its name plus `.part`, and then renamed. Each name is an id that starts with the
//! time of the file's earliest payload.
//!
//! Two side files carry counts as their length, so that a hook need not read them: `spool.tally`
//! has a byte for each block in the folder, and `spool.refused` a byte for each payload that was
//! turned away.

mod changes;
mod entry;
pub mod hook;
mod json_end;
mod listing;
mod log;
pub mod standby;
mod stdin;
mod trash;
pub mod wake;

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use changes::{Change, Changes};
pub use entry::{Entry, Header};
pub use json_end::JsonProgress;
pub use listing::{Listing, Progress};
pub use stdin::Stdin;
pub use trash::Trash;

use crate::model::record::EventId;
use crate::model::record::time::{self, MINUTE, Nanos};
use crate::system::home::Home;
use crate::system::platform;
use log::{Locked, Part};

pub const FORMAT: u32 = 2;
/// The largest payload that is read whole.
pub const MAX_PAYLOAD: usize = 32 << 20;
/// How much is read of each end of a larger one: agents put their ids first and last.
pub const KEPT_END: usize = 64 << 10;
pub const CAP_BYTES: u64 = 1 << 30;
const BLOCK: u64 = 4096;
const MAX_HEADER: usize = 16 << 10;
/// The size of a folder that has held a few thousand files.
const GROWN_FOLDER: u64 = 128 << 10;
/// A larger payload gets a file of its own, which the hook writes as it reads.
const MAX_LOGGED: usize = 64 << 10;
/// A hook seals the log at this size, so that a backlog frees its disk space as it is stored.
const FULL_LOG: u64 = 128 << 10;
/// A hook that holds the log's lock for longer than this has been stopped.
const LONGEST_APPEND: Duration = Duration::from_millis(250);

/// A file in the spool's folder. Files sort by the time of their earliest payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpoolFile {
    pub id: EventId,
    pub is_log: bool,
}

impl SpoolFile {
    fn name(self) -> String {
        format!("{}{}", self.id, if self.is_log { ".log" } else { "" })
    }

    fn named(name: &str) -> Option<SpoolFile> {
        let log_name = name.strip_suffix(".log");
        Some(SpoolFile {
            id: EventId::parse(log_name.unwrap_or(name))?,
            is_log: log_name.is_some(),
        })
    }
}

#[derive(Clone)]
pub struct Spool {
    folder: PathBuf,
}

impl Spool {
    pub fn of(home: &Home) -> Spool {
        Spool { folder: home.state("spool") }
    }

    fn path(&self, file: SpoolFile) -> PathBuf {
        self.folder.join(file.name())
    }

    fn open_log(&self) -> PathBuf {
        self.folder.join("open")
    }

    /// Does something that needs the spool's folder, and makes that if it is not there.
    fn in_folder<T>(&self, action: impl Fn() -> io::Result<T>) -> io::Result<T> {
        match action() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                platform::create_private_dir(&self.folder)?;
                action()
            }
            outcome => outcome,
        }
    }

    fn side_file(&self, extension: &str) -> io::Result<File> {
        self.in_folder(|| platform::append_to_private_file(&self.folder.with_extension(extension)))
    }

    fn tallied_bytes(&self) -> u64 {
        fs::metadata(self.folder.with_extension("tally")).map_or(0, |tally| tally.len() * BLOCK)
    }

    fn add_to_tally(&self, bytes: u64) {
        if let Ok(mut tally) = self.side_file("tally") {
            let _ = tally.write_all(&vec![0; (bytes / BLOCK + 1) as usize]);
        }
    }

    fn ensure_room(&self) -> io::Result<()> {
        if self.tallied_bytes() < CAP_BYTES { Ok(()) } else { Err(ErrorKind::QuotaExceeded.into()) }
    }

    /// Hands over a payload that is at hand whole.
    pub fn put(&self, id: EventId, header: &Header, payload: &[u8]) -> io::Result<()> {
        self.ensure_room()?;
        if payload.len() <= MAX_LOGGED
            && self.append(&log::encode(id, &header.line()?, payload)).is_ok()
        {
            return Ok(());
        }
        self.put_in_own_file(id, header, |file| {
            file.write_all(payload).map(|()| payload.len() as u64)
        })
    }

    fn append(&self, entry: &[u8]) -> io::Result<()> {
        let path = self.open_log();
        let mut log = self.in_folder(|| Locked::try_take(&path))?;
        if log.length >= FULL_LOG {
            // The last hook could not seal it, and a log that only grew would slow every later one.
            self.rename_open_log(log.length)?;
            return Err(ErrorKind::WouldBlock.into());
        }
        log.append(entry)?;
        if log.length >= FULL_LOG {
            // The entry is safe either way, and the next hook tries again.
            let _ = self.rename_open_log(log.length);
        }
        Ok(())
    }

    /// Hands over a payload that `fill` writes after the header.
    pub fn put_in_own_file(
        &self,
        id: EventId,
        header: &Header,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<u64>,
    ) -> io::Result<()> {
        self.ensure_room()?;
        let done = self.path(SpoolFile { id, is_log: false });
        let draft = done.with_extension("part");
        let write = || {
            let mut file =
                BufWriter::new(self.in_folder(|| platform::create_private_file(&draft))?);
            file.write_all(&header.line()?)?;
            let size = fill(&mut file)?;
            file.flush()?;
            fs::rename(&draft, &done).map(|()| size)
        };
        let written = write();
        match written {
            Ok(size) => self.add_to_tally(size),
            Err(_) => _ = fs::remove_file(&draft),
        }
        written.map(drop)
    }

    /// Seals the open log, so that all that hooks have handed over is ready to be stored.
    pub fn seal(&self) -> io::Result<()> {
        let path = self.open_log();
        let length = || fs::metadata(&path).map_or(0, |log| log.len());
        let started = Instant::now();
        while length() > 0 {
            let lock = Locked::try_take(&path);
            let is_busy = lock.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
            if is_busy && started.elapsed() < LONGEST_APPEND {
                std::thread::sleep(Duration::from_micros(200));
                continue;
            }
            if length() > 0 {
                self.rename_open_log(length())?;
            }
            // This spares the next hook the making of a file.
            let _ = platform::create_private_file(&path);
            break;
        }
        Ok(())
    }

    fn rename_open_log(&self, length: u64) -> io::Result<()> {
        let path = self.open_log();
        // A log that the daemon may not read is sealed too, so that it is reported.
        let earliest = read_whole(&path).ok().and_then(|log| log::earliest_id(&log));
        let first_time = earliest.map_or_else(time::now, EventId::head);
        let sealed = SpoolFile { id: EventId::fresh(first_time), is_log: true };
        fs::rename(&path, self.path(sealed))?;
        self.add_to_tally(length);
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

    /// The files that are ready, oldest first. A draft that a killed hook left behind joins them
    /// after a minute.
    pub fn list(&self) -> io::Result<Vec<SpoolFile>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => other?,
        };
        let now = time::now();
        let mut files = Vec::new();
        for entry in entries {
            let entry = entry?;
            let name = entry.file_name();
            let name = name.to_str().unwrap_or_default();
            files.extend(SpoolFile::named(name));
            // Its hook's clock may have been ahead.
            if let Some(draft) = name.strip_suffix(".part").and_then(SpoolFile::named)
                && draft.id.head().abs_diff(now) > MINUTE.unsigned_abs()
                && fs::rename(entry.path(), self.path(draft)).is_ok()
            {
                files.push(draft);
            }
        }
        files.sort_unstable();
        files.dedup();
        Ok(files)
    }

    /// Whether any payload waits to be stored.
    pub fn has_payloads(&self) -> io::Result<bool> {
        Ok(self.has_open_payloads() || !self.list()?.is_empty())
    }

    /// Whether a payload from this time or later may be waiting.
    pub fn has_payload_since(&self, since: Nanos) -> bool {
        let may_hold = |file: &SpoolFile| file.is_log || file.id.head() >= since;
        self.has_open_payloads() || self.list().is_ok_and(|files| files.iter().any(may_hold))
    }

    /// Whether one of the latest payloads has this text.
    pub fn holds_text(&self, text: &str) -> bool {
        const LATEST_FILES: usize = 16;
        let has_text = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_bytes()).is_some();
        let in_file =
            |file: &SpoolFile| fs::read(self.path(*file)).is_ok_and(|bytes| has_text(&bytes));
        read_whole(&self.open_log()).is_ok_and(|log| has_text(&log))
            || self.list().is_ok_and(|files| files.iter().rev().take(LATEST_FILES).any(in_file))
    }

    /// Ask this before listing the folder, so that a log which is sealed meanwhile is not missed.
    fn has_open_payloads(&self) -> bool {
        fs::metadata(self.open_log()).is_ok_and(|log| log.len() > 0)
    }

    /// How many payloads have yet to be taken. A log that cannot be read counts as one.
    pub fn count_payloads(&self, progress: &Progress) -> io::Result<usize> {
        let mut count = read_whole(&self.open_log()).map_or(0, |log| log::parts(&log).len());
        for file in self.list()? {
            if progress.finished.contains(&file) {
                continue;
            }
            if !file.is_log {
                count += 1;
                continue;
            }
            count += match self.read(file) {
                Ok(entries) => entries.iter().filter(|it| !progress.has_taken(file, it)).count(),
                Err(error) => usize::from(error.kind() != ErrorKind::NotFound),
            };
        }
        Ok(count)
    }

    /// A file's payloads. The same file always gives the same ids.
    fn read(&self, file: SpoolFile) -> io::Result<Vec<Entry>> {
        if !file.is_log {
            return self.read_own_file(file).map(|entry| vec![entry]);
        }
        let log = read_whole(&self.path(file))?;
        if log.is_empty() {
            // No empty log is sealed, so a power cut has taken its payloads.
            return Ok(vec![Entry::torn(file.id)]);
        }
        let mut entries: Vec<Entry> = Vec::new();
        for part in log::parts(&log) {
            entries.push(match part {
                Part::Entry { id, body } => Entry::of(id, log[body].to_vec()),
                Part::Torn(offset) => {
                    let time = entries.last().map_or(file.id, |before| before.id).head();
                    Entry::torn(EventId::derived(&[&file.name(), &offset.to_string()]).at(time))
                }
            });
        }
        Ok(entries)
    }

    fn read_own_file(&self, own: SpoolFile) -> io::Result<Entry> {
        let mut file = platform::open_regular(&self.path(own))?;
        let length = file.metadata()?.len() as usize;
        let is_oversize = length > MAX_PAYLOAD + MAX_HEADER;
        let mut body = vec![0; if is_oversize { KEPT_END } else { length }];
        file.read_exact(&mut body)?;
        let mut entry = Entry::of(own.id, body);
        if is_oversize {
            file.seek(SeekFrom::End(-(KEPT_END as i64)))?;
            file.read_to_end(entry.tail.insert(Vec::new()))?;
        }
        Ok(entry)
    }

    pub fn remove(&self, file: SpoolFile) -> io::Result<()> {
        match fs::remove_file(self.path(file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            other => other,
        }
    }

    /// A folder keeps the size that a backlog gave it, and every listing reads all of it. The next
    /// hook makes a new one.
    pub fn shrink(&self) {
        if !fs::metadata(&self.folder).is_ok_and(|folder| folder.len() > GROWN_FOLDER) {
            return;
        }
        let path = self.open_log();
        if let Ok(log) = Locked::try_take(&path)
            && log.length == 0
        {
            let _ = fs::remove_file(&path);
        }
        // It fails unless the folder is empty.
        let _ = fs::remove_dir(&self.folder);
    }

    /// Sets the tally to what the waiting files take up. Hooks only ever add to it.
    pub fn recount(&self) -> io::Result<()> {
        // Far below the cap its exact value does not matter, and counting costs a call for each
        // file.
        if self.tallied_bytes() > CAP_BYTES / 16 {
            let files =
                self.list()?.into_iter().filter_map(|file| fs::metadata(self.path(file)).ok());
            self.side_file("tally")?.set_len(files.map(|file| file.len() / BLOCK + 1).sum())?;
        }
        Ok(())
    }
}

fn read_whole(path: &std::path::Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    platform::open_regular(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}
