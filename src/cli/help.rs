//! Holds the parts of the help that name an agent.

pub const ABOUT: &str = "Shows what coding agents do, and what to change";
pub const SENDING_AGENT: &str = "The agent that sent the input [default: claude-code]";
pub const NOTIFY: &str = "Take one Codex notify payload (Codex runs this)";

pub const HOOK_EXAMPLE: &str = "Example:\n  hooktel hook --agent codex < payload.json";
pub const NOTIFY_EXAMPLE: &str =
    "Example, in Codex's config.toml:\n  notify = [\"/usr/local/bin/hooktel\", \"notify\"]";

pub const INIT: &str = "\
With no backend named, OTEL_EXPORTER_OTLP_* in your shell gives one; with none of those, all stays local.

Examples:
  hooktel init
  hooktel init --loki http://localhost:3100
  hooktel init --endpoint https://otlp-gateway-ZONE.grafana.net/otlp --grafana-user 123456 --token-file token.txt
  hooktel init --agent codex --mcp --dry-run
  sudo hooktel init --scope managed --endpoint https://otlp.example.com --content metadata --lock store.content";

pub const UNINSTALL: &str = "\
Without --scope it leaves the hooks that a repository has checked in, and those of an administrator.
Without --purge your config and stored events stay.

Examples:
  hooktel uninstall --dry-run
  hooktel uninstall --agent codex
  hooktel uninstall --scope project
  hooktel uninstall --purge";

pub const IMPORT: &str = "\
Each question does this by itself for the agents' own folders, unless import.auto is false.
Imported history stays on this machine. Importing again adds what is new and corrects what was wrong.
It skips the files that have not changed. A session that hooks captured gets only what they missed.

Examples:
  hooktel import
  hooktel import --agent codex --since 7d
  hooktel import --agent claude-code ./saved-transcripts";

pub const WIRE_NOTIFY: &str = "Also wire Codex's notify. It gets the prompts as an argument, which \
    other users of the machine can see [default: only for a Codex that runs no hooks]";
