//! Runs `hooktel hook` and `hooktel notify`, which hand one payload over and leave.
//!
//! This runs on every tool call. It reads no config and prints nothing, and its caller always exits
//! 0: agents feed stdout to the model and read exit 2 as "block this". So arguments are read by
//! hand, and unknown ones are ignored.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::stdin::Stdin;
use super::wake::{self, Reached};
use super::{FORMAT, Header, MAX_LOGGED, Spool, standby};
use crate::model::record::{EventId, Tags, time};
use crate::system::home::Home;
use crate::system::platform::Container;

/// A longer value of a variable is left out, so that the header stays small.
const MAX_VALUE: usize = 1024;

/// What the daemon needs to know of a hook's environment.
pub struct WantedVariables {
    /// These give a caller away, so it is enough to know that they are set.
    pub presence: &'static [&'static str],
    pub values: Vec<&'static str>,
}

#[derive(Default)]
pub struct Invocation {
    home: Option<PathBuf>,
    header: Header,
    /// A notify payload that came as an argument.
    argument: Option<OsString>,
    /// The user's own notify program, with its arguments.
    chained: Vec<OsString>,
}

impl Invocation {
    /// Recognises a hook or notify command line. Asking for help is left to the ordinary parser.
    pub fn parse(arguments: &[OsString]) -> Option<Invocation> {
        let mut call = Invocation::default();
        let (mut command, mut may_be_value) = (None, false);
        let mut rest = arguments.iter();
        while let Some(argument) = rest.next() {
            let text = argument.to_string_lossy();
            let (flag, joined) = match text.split_once('=') {
                Some((flag, value)) if flag.starts_with("--") => {
                    (flag, Some(OsString::from(value)))
                }
                _ => (&*text, None),
            };
            let mut value = || joined.clone().or_else(|| rest.next().cloned());
            let short =
                |value: OsString| value.to_string_lossy().chars().take(1024).collect::<String>();
            match (flag, command) {
                ("--home", _) => call.home = value().map(PathBuf::from),
                ("--agent", _) => call.header.agent = value().map(short).unwrap_or_default(),
                ("--source-app", _) => call.header.source_app = value().map(short),
                ("--scope", _) => call.header.scope = value().map(short),
                ("-h" | "--help", _) => return None,
                ("--chain", Some("notify")) => {
                    call.chained = rest.by_ref().cloned().collect();
                    call.argument = call.chained.last().cloned();
                }
                _ if flag.starts_with('-') => may_be_value = true,
                ("hook", None) => command = Some("hook"),
                ("notify", None) => command = Some("notify"),
                (_, None) if may_be_value => may_be_value = false,
                (_, None) => return None,
                (_, Some("notify")) => call.argument = Some(argument.clone()),
                _ => {}
            }
        }
        call.header.notify = command? == "notify";
        Some(call)
    }

    pub fn run(mut self, wanted: &WantedVariables) {
        let id = EventId::fresh(time::now());
        self.header.format = FORMAT;
        self.header.traceparent =
            std::env::var("TRACEPARENT").ok().filter(|value| value.len() < 128);
        self.header.tags = tags_of_run();
        let present = wanted.presence.iter().filter(|name| std::env::var_os(name).is_some());
        self.header.variables = present.map(|name| name.to_string()).collect();
        for name in &wanted.values {
            if let Ok(value) = std::env::var(name)
                && (1..=MAX_VALUE).contains(&value.len())
            {
                self.header.environment.insert(name.to_string(), value);
            }
        }
        self.header.container = Container::current();
        if let Ok(home) = Home::locate(self.home.take()) {
            let spool = Spool::of(&home);
            if self.hand_over(&spool, id).is_err() {
                let _ = spool.count_refusal();
            }
            call_daemon(&home);
        }
        if let [program, arguments @ ..] = &self.chained[..] {
            let _ = Command::new(program).args(arguments).stdout(Stdio::null()).spawn();
        }
    }

    fn hand_over(&self, spool: &Spool, id: EventId) -> io::Result<()> {
        if let Some(payload) = &self.argument {
            return spool.put(id, &self.header, payload.as_encoded_bytes());
        }
        let mut stdin = Stdin::read_start(MAX_LOGGED);
        let written = if stdin.is_whole {
            spool.put(id, &self.header, &stdin.start)
        } else {
            spool.put_in_own_file(id, &self.header, |file| stdin.copy(file))
        };
        if written.is_err() {
            stdin.discard();
        }
        written
    }
}

/// Sees to it that a daemon takes what was handed over, without waiting for one.
pub fn call_daemon(home: &Home) {
    if wake::send(home).is_ok_and(|reached| reached == Reached::Nobody) {
        let _ = standby::start(home);
    }
}

/// Some agents remove every `OTEL_*` variable from a hook's environment, so there is a second name.
fn tags_of_run() -> Tags {
    let own = Tags::from_variable("HOOKTEL_RESOURCE_ATTRIBUTES");
    own.or_else(Tags::from_environment).unwrap_or_default()
}
