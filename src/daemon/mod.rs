//! The daemon's wiring and lifetime. One thread writes the store; one async runtime does everything else.

mod background;
mod engine;
mod intake;
mod live_session;
mod log;
mod own_files;
mod pipeline;
mod requests;
mod sealed_paths;
mod settings;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::watch;

use crate::config::{Config, Installation};
use crate::control::{self, DaemonState};
use crate::home::Home;
use crate::spool::{Spool, wake};
use crate::store::Handle;
use crate::{VERSION, export, platform, server};
use engine::{Engine, Mailbox};
use own_files::OwnFiles;

/// For a thread that decodes payloads: the shell parser recurses.
const STACK_SIZE: usize = 16 << 20;

/// Why the daemon ends.
#[derive(Clone, PartialEq)]
enum Ending {
    Stopped,
    Idle,
    ReplacedBy(PathBuf),
    /// Its lock file is gone, so the state folder may be another daemon's by now.
    Displaced,
}

/// What the daemon's parts share.
struct Daemon {
    home: Home,
    installation: Installation,
    keys: Arc<server::Keys>,
    store: Handle,
    engine: Mailbox,
    /// Sent again, changed or not, when another file takes the store's place.
    config: watch::Sender<Arc<Config>>,
    state: watch::Sender<DaemonState>,
    send_now: watch::Sender<export::SendNow>,
    ending: watch::Sender<Option<Ending>>,
    /// The last record that findings were looked for in.
    examined: tokio::sync::Mutex<i64>,
}

impl Daemon {
    fn end(&self, ending: Ending) {
        self.ending.send_modify(|known| _ = known.get_or_insert(ending));
    }
}

/// Runs until stopped. A `detached` daemon was started by a hook, which hands it the lock.
pub fn serve(home: Home, detached: bool) -> Result<()> {
    let lock = if detached { platform::finish_detaching()? } else { take_lock(&home)? };
    platform::create_files_privately();
    platform::keep_heaps_small();
    // For the messages of commands that get no answer. A full disk must not keep the daemon from starting.
    let _ = lock.sign();
    let own_files = OwnFiles::new(&home, &lock)?;
    let log_file = home.log_file();
    // A panic's message can quote a payload, so only its place is logged.
    std::panic::set_hook(Box::new(move |panic| {
        log::write(&log_file, &format!("internal fault at {:?}", panic.location()))
    }));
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
    match ending
        .inspect_err(|error| log::write(&home.log_file(), &format!("cannot run: {error:#}")))?
    {
        Ending::Stopped => {}
        Ending::Displaced => {
            bail!("{} was deleted or replaced; start the daemon again", home.lock_file().display())
        }
        Ending::Idle => {
            lock.release()?;
            // A hook that came as the daemon was leaving found the lock taken, and started none.
            if !Spool::of(&home).list()?.is_empty() {
                wake::send(&home)?;
            }
        }
        Ending::ReplacedBy(program) => {
            let arguments: Vec<_> = std::env::args_os().skip(1).collect();
            let error = platform::restart_as(&program, &arguments);
            return Err(error).context("cannot restart the daemon");
        }
    }
    Ok(())
}

fn take_lock(home: &Home) -> Result<platform::DaemonLock> {
    // A command that only checks the lock holds it for an instant.
    for _ in 0..20 {
        if let Some(lock) = wake::try_lock(home)
            .with_context(|| format!("cannot write to {}", home.state_dir.display()))?
        {
            return Ok(lock);
        }
        std::thread::sleep(control::POLL);
    }
    bail!("a daemon is already running for this home; `hooktel stop` ends it")
}

async fn run(home: Home, own_files: OwnFiles, detached: bool) -> Result<Ending> {
    let (sender, inbox) = mpsc::channel();
    let mailbox = Mailbox(sender);
    let writes = mailbox.clone();
    let installation = Installation::load_or_create(&home)?;
    let daemon = Arc::new(Daemon {
        keys: Arc::new(server::Keys::new(&installation)),
        installation,
        store: Handle::new(home.store_file(), move |job| writes.write(job)),
        engine: mailbox.clone(),
        config: Default::default(),
        state: watch::Sender::new(DaemonState {
            pid: std::process::id(),
            version: VERSION.to_owned(),
            ..DaemonState::default()
        }),
        send_now: Default::default(),
        ending: Default::default(),
        examined: Default::default(),
        home,
    });
    let home = &daemon.home;
    let engine = Engine::start(daemon.clone(), own_files, detached)?;
    let _watcher = settings::watch(home, mailbox.clone());
    let rings = wake::listen(home).context("cannot create the doorbell")?;
    let ringing = daemon.clone();
    std::thread::spawn(move || {
        for wake in rings {
            let newer = match wake {
                wake::Wake::FromNewer(program) => Some(program),
                wake::Wake::Ordinary => None,
            };
            match newer.filter(|program| platform::is_executable(program)) {
                // Root must not run a program that another user names. The next hook starts it.
                Some(_) if platform::is_root_in_anothers_folder(&ringing.home.state_dir) => {
                    ringing.end(Ending::Stopped)
                }
                Some(program) => ringing.end(Ending::ReplacedBy(program)),
                None => ringing.engine.wake(),
            }
        }
    });
    let writer = std::thread::Builder::new()
        .name("engine".to_owned())
        .stack_size(STACK_SIZE)
        .spawn(move || engine.run(inbox))?;
    let server = server::Server::new(
        home.clone(),
        daemon.installation.instance_id.clone(),
        daemon.keys.clone(),
        daemon.store.clone(),
        daemon.config.subscribe(),
        daemon.state.clone(),
        Box::new(mailbox.clone()),
    );
    let socket = platform::ControlListener::open(&home.control_socket())
        .context("cannot create the control socket")?;
    let (mut ending, mut state) = (daemon.ending.subscribe(), daemon.state.subscribe());
    let answer_commands = async {
        // Whoever gets an answer can rely on the port being open, or on being told why it is not.
        let address = state
            .wait_for(|state| state.url.is_some() || state.port_error.is_some())
            .await?
            .clone();
        let address = address.url.or(address.port_error).unwrap_or_default();
        log::write(&home.log_file(), &format!("hooktel {VERSION} started: {address}"));
        requests::answer(&daemon, socket).await
    };
    // The canary runs the commands in the settings, which root must not do for another user.
    let may_run_hooks = !platform::is_root_in_anothers_folder(&home.state_dir);
    let outcome = tokio::select! {
        _ = ending.wait_for(Option::is_some) => Ok(()),
        signal = platform::termination() => signal.map_err(Into::into),
        failure = answer_commands => failure,
        () = server::serve(server.clone()) => Ok(()),
        () = keep_exporting(&daemon) => Ok(()),
        () = background::raise_findings(&daemon) => Ok(()),
        () = background::give_back_memory(&daemon) => Ok(()),
        () = background::repeat_canary(&daemon), if may_run_hooks => Ok(()),
        () = background::leave_when_idle(&daemon, &server), if detached => Ok(()),
    };
    daemon.end(Ending::Stopped);
    mailbox.wake();
    let _ = writer.join();
    outcome.map(|()| daemon.ending.borrow().clone().unwrap_or(Ending::Stopped))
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
        );
        let _ = config.changed().await;
    }
}
