"""The real Claude Code shows hooktel's status line below the user's own, and its limits reach `budget`."""

import json
import time
from unittest import mock

import claude_code
import test_agents
from test_page import claude_in_a_terminal


def end_headers_with_limits(resets_at):
    end_headers = claude_code.Handler.end_headers
    limits = {"status": "allowed", "5h-utilization": 0.425, "5h-reset": resets_at}
    limits |= {"7d-utilization": 0.18, "7d-reset": resets_at + 200_000}

    def with_limits(handler):
        for name, value in limits.items():
            handler.send_header(f"anthropic-ratelimit-unified-{name}", value)
        end_headers(handler)

    return mock.patch.object(claude_code.Handler, "end_headers", with_limits)


class StatusLine(test_agents.Case):
    def test_claude_code_shows_both_lines_and_tells_its_limits(self):
        terminal = claude_in_a_terminal(self.home)
        # Only a subscriber has limits.
        del terminal.environment["ANTHROPIC_API_KEY"]
        terminal.environment["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up"
        own = {"type": "command", "command": "grep -q session_id && echo my own line"}
        claude_code.write(self.home / ".claude/settings.json", json.dumps({"statusLine": own}))
        self.init("off", "--agent", "claude-code", "--statusline")
        with end_headers_with_limits(int(time.time()) + 7200), terminal:
            terminal.wait_for("Do you want")
            terminal.press("Enter")
            for part in ("It is out.", "my own line", "cache 4m left · 5h 42% (resets in 1h59m) · 7d 18%"):
                terminal.wait_for(part)
        self.hooktel("flush", "--final")
        windows = json.loads(self.hooktel("budget", "--json"))["plan_windows"]
        self.assertEqual([window["used_percent"] for window in windows], [42, 18])
        self.assertEqual([session["estimated_share"] for session in windows[0]["top_sessions"]], [1])
        self.assertEqual(len(self.records("PlanLimit")), 2)
