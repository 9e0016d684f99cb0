//! Starts the daemon's threads and tasks, and ends them.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::import::catch_up;
use super::messages::WriterQueue;
use super::notifications::Notifier;
use super::own_files::OwnFiles;
use super::shared::{Daemon, Ending};
use super::writer_loop::WriterLoop;
use super::{background, log, requests, settings};
use crate::VERSION;
use crate::otlp::export;
use crate::server::{self, Server};
use crate::spool::standby;
use crate::spool::wake::{self, Wake};
use crate::store::control;
use crate::store::sharing;
use crate::system::home::Home;
use crate::system::platform::{self, ControlListener, DaemonLock};
use crate::system::workers::STACK_SIZE;

/// Runs until stopped. A `detached` daemon was started by a hook, which hands it the lock.
pub fn serve(home: Home, detached: bool) -> Result<()> {
    let lock = if detached { platform::finish_detaching()? } else { take_lock(&home)? };
    platform::create_files_privately();
    platform::keep_heaps_small();
    // This is only for messages, so a full disk must not keep the daemon from starting.
    let _ = lock.sign();
    let own_files = OwnFiles::new(&home, &lock)?;
    let program = std::env::current_exe()?;
    log::start(home.log_file());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(8)
        .build()?;
    let ending = runtime.block_on(run(home.clone(), own_files, detached));
    runtime.shutdown_timeout(Duration::from_millis(200));
    if !matches!(ending, Ok(Ending::Displaced)) {
        let _ = std::fs::remove_file(home.control_socket());
        wake::stop_listening(&home);
    }
    match ending {
        Ok(Ending::Idle | Ending::Signalled | Ending::Displaced) if detached => {
            lock.release()?;
            Ok(standby::take_over(&home, &program)?)
        }
        Ok(ending) => leave(&home, ending),
        Err(error) => {
            tracing::error!("cannot run: {error:#}");
            Err(error)
        }
    }
}

fn leave(home: &Home, ending: Ending) -> Result<()> {
    match ending {
        Ending::Stopped | Ending::Signalled | Ending::Idle => Ok(()),
        Ending::Displaced => {
            bail!("{} was deleted or replaced; start the daemon again", home.lock_file().display())
        }
        Ending::ReplacedBy(program) => {
            let arguments: Vec<_> = std::env::args_os().skip(1).collect();
            Err(platform::restart_as(&program, &arguments)).context("cannot restart the daemon")
        }
    }
}

fn take_lock(home: &Home) -> Result<DaemonLock> {
    // A command that only checks the lock holds it for an instant.
    for _ in 0..20 {
        if let Some(lock) = wake::try_lock(home)
            .with_context(|| format!("cannot write to {}", home.state_dir.display()))?
        {
            return Ok(lock);
        }
        thread::sleep(control::POLL);
    }
    bail!("a daemon is already running for this home; `hooktel stop` ends it")
}

async fn run(home: Home, own_files: OwnFiles, detached: bool) -> Result<Ending> {
    let (sender, inbox) = mpsc::channel();
    let daemon = Arc::new(Daemon::new(home, WriterQueue(sender))?);
    let home = &daemon.home;
    let writer_loop = WriterLoop::start(daemon.clone(), own_files, detached)?;
    let _watcher = settings::watch(home, daemon.writer.clone());
    let wakes = wake::listen(home).context("cannot listen for hooks")?;
    let woken = daemon.clone();
    thread::spawn(move || pass_on_wakes(&woken, wakes));
    let writer = thread::Builder::new().name("writer".to_owned()).stack_size(STACK_SIZE);
    let writer = writer.spawn(move || writer_loop.run(inbox))?;
    let server = Server::new(
        home.clone(),
        daemon.installation.instance_id.clone(),
        daemon.keys.clone(),
        daemon.store.clone(),
        daemon.config.subscribe(),
        daemon.state.clone(),
        Box::new(daemon.writer.clone()),
    );
    let listener = ControlListener::open(&home.control_socket())
        .context("cannot create the control socket")?;
    // Root must not run the commands or read the folders that another user names.
    let is_own_home = !platform::is_root_in_anothers_folder(&home.state_dir);
    let is_shared = sharing::is_shared(&home.store_file());
    let notifier = Notifier::new(&daemon);
    let leave_when_idle = || background::leave_when_idle(&daemon, &server);
    let mut ending = daemon.ending.subscribe();
    let outcome = tokio::select! {
        _ = ending.wait_for(Option::is_some) => Ok(()),
        signal = platform::termination() => {
            daemon.end(Ending::Signalled);
            signal.map_err(Into::into)
        }
        failure = answer_commands(&daemon, listener) => failure,
        () = server::serve(server.clone()) => Ok(()),
        () = keep_exporting(&daemon) => Ok(()),
        () = background::raise_findings(&daemon) => Ok(()),
        () = background::watch_fates(&daemon) => Ok(()),
        () = notifier.run() => Ok(()),
        () = background::give_back_memory(&daemon) => Ok(()),
        () = background::repeat_canary(&daemon), if is_own_home => Ok(()),
        () = catch_up::repeat(home, daemon.config.subscribe()), if is_own_home => Ok(()),
        () = background::keep_deputy(&daemon), if detached => Ok(()),
        () = background::serve_other_hosts(&daemon), if is_shared => Ok(()),
        () = notifier.while_nothing_is_owed(leave_when_idle), if detached => Ok(()),
    };
    daemon.end(Ending::Stopped);
    daemon.writer.wake();
    let _ = writer.join();
    outcome.map(|()| daemon.ending.borrow().clone().unwrap_or(Ending::Stopped))
}

fn pass_on_wakes(daemon: &Daemon, wakes: impl Iterator<Item = Wake>) {
    for wake in wakes {
        match wake {
            Wake::FromNewer(program) if platform::is_executable(&program) => {
                // Root must not run a program that another user names. The next hook starts it.
                let is_unsafe = platform::is_root_in_anothers_folder(&daemon.home.state_dir);
                daemon.end(if is_unsafe { Ending::Stopped } else { Ending::ReplacedBy(program) });
            }
            Wake::FromNewer(_) | Wake::Ordinary => daemon.writer.wake(),
        }
    }
}

/// Whoever gets an answer can rely on the port being open, or on being told why it is not.
async fn answer_commands(daemon: &Arc<Daemon>, listener: ControlListener) -> Result<()> {
    let mut states = daemon.state.subscribe();
    let state = states.wait_for(|it| it.url.is_some() || it.port_error.is_some()).await?.clone();
    let address = state.url.or(state.port_error).unwrap_or_default();
    tracing::info!("hooktel {VERSION} started: {address}");
    requests::answer(daemon, listener).await
}

/// Restarts the exporters whenever the config changes. A batch in flight is simply sent again.
async fn keep_exporting(daemon: &Daemon) {
    let mut config = daemon.config.subscribe();
    loop {
        let current = config.borrow_and_update().clone();
        let _running = export::start(
            &daemon.home,
            &current,
            &daemon.installation.instance_id,
            &daemon.store,
            &daemon.send_now,
            &daemon.state,
        );
        let _ = config.changed().await;
    }
}
