//! Runs jobs on all cores, each in its turn.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Context, Result};

/// More would only wait for the store.
const MAX_WORKERS: usize = 8;
/// For a thread that classifies calls: the shell parser recurses.
pub const STACK_SIZE: usize = 16 << 20;
/// How many results a worker may be ahead of their reader.
const MAX_AHEAD: usize = 8;

type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

pub struct Workers<'a>(Sender<Job<'a>>);

/// The result of a job that may still be running.
pub struct Pending<T>(Receiver<T>);

pub fn count() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS)
}

/// The workers last as long as `direct` runs.
pub fn with<'a, T>(direct: impl FnOnce(&Workers<'a>) -> Result<T>) -> Result<T> {
    let (jobs, queue) = mpsc::channel::<Job>();
    let queue = Mutex::new(queue);
    let next_job = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    let work = || {
        while let Some(job) = next_job() {
            // Whoever waits for the job's result learns of a panic.
            let _ = catch_unwind(AssertUnwindSafe(job));
        }
    };
    thread::scope(|scope| {
        let workers = Workers(jobs);
        for _ in 0..count() {
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work)?;
        }
        direct(&workers)
    })
}

/// Works on a list, and gives the results in its order. Unlike jobs that were started, the work
/// stops when `take` returns.
pub fn in_order<Item: Sync, Done: Send, T>(
    items: &[Item],
    work: impl Fn(&Item) -> Done + Sync,
    take: impl FnOnce(&mut dyn Iterator<Item = Done>) -> Result<T>,
) -> Result<T> {
    let workers = count();
    thread::scope(|scope| {
        let mut results = Vec::new();
        for first in 0..workers {
            let (sender, receiver) = mpsc::sync_channel(MAX_AHEAD);
            let mut share = items.iter().skip(first).step_by(workers).map(&work);
            let send_all = move || share.try_for_each(|done| sender.send(done).ok());
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, send_all)?;
            results.push(receiver);
        }
        take(&mut results.iter().cycle().map_while(|receiver| receiver.recv().ok()))
    })
}

impl<'a> Workers<'a> {
    pub fn start<T: Send + 'a>(&self, job: impl FnOnce() -> T + Send + 'a) -> Pending<T> {
        let (sender, result) = mpsc::sync_channel(1);
        let _ = self.0.send(Box::new(move || drop(sender.send(job()))));
        Pending(result)
    }
}

impl<T> Pending<T> {
    pub fn wait(self) -> Result<T> {
        self.0.recv().context("reading a transcript failed")
    }
}
