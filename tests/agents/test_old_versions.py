"""The same scenarios on older releases of both agents. Each is installed by tests/agents/run."""

import test_agents
from test_agents import CLAUDE_OUTCOMES, CODEX_OUTCOMES, MODULES, add_scenarios

OLD = MODULES.parent / "old"


class OldVersion(test_agents.Player):
    is_newest = False
    code_mode_model = "gpt-5.6-sol"
    compaction_requests = 1
    # A patch that is sent through the shell is one call.
    codex_outcomes = CODEX_OUTCOMES | {"odd-tools": {"ok": 2}}


class Claude2172(OldVersion):
    claude_program = OLD / "first/node_modules/@anthropic-ai/claude-code/cli.js"
    # Without a terminal it offers no task tools.
    claude_outcomes = CLAUDE_OUTCOMES | {"tasks": {"error": 4}}
    has_native_request_ids = False


class Claude21223(OldVersion):
    claude_program = next(OLD.glob("second/node_modules/@anthropic-ai/claude-code-linux-*/claude"))
    # It writes a call that the user interrupts as one that the user refused.
    claude_outcomes = CLAUDE_OUTCOMES | {"control": {"denied": 1}}


class Codex145(OldVersion):
    codex_program = OLD / "first/node_modules/.bin/codex"


class Codex156(OldVersion):
    codex_program = OLD / "second/node_modules/.bin/codex"


add_scenarios(Claude2172, test_agents.Player.claude, CLAUDE_OUTCOMES)
add_scenarios(Claude21223, test_agents.Player.claude, CLAUDE_OUTCOMES)
add_scenarios(Codex145, test_agents.Player.codex, CODEX_OUTCOMES)
add_scenarios(Codex156, test_agents.Player.codex, CODEX_OUTCOMES)
