//! Works on a list on all cores, and gives the results in the list's order.

use std::sync::mpsc;
use std::thread;

use anyhow::Result;

const MAX_WORKERS: usize = 8;
/// How many results a worker may be ahead of their reader.
const MAX_AHEAD: usize = 8;
/// The shell parser recurses.
const STACK_SIZE: usize = 16 << 20;

/// The work stops when `take` returns, whether or not it has taken all.
pub fn in_order<Item: Sync, Done: Send, T>(
    items: &[Item],
    work: impl Fn(&Item) -> Done + Sync,
    take: impl FnOnce(&mut dyn Iterator<Item = Done>) -> Result<T>,
) -> Result<T> {
    let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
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
