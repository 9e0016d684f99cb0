"""Each setting that `hooktel findings` advises does in the real agent what the finding says.

A unit test holds tests/data/advised-settings.json to what hooktel advises.
"""

import json
import threading
import time
from unittest import mock

import claude_code
import codex
import test_agents
from scripted.driver import PATIENCE_SECONDS
from test_page import claude_in_a_terminal

SETTINGS = json.loads((test_agents.HERE.parent / "data/advised-settings.json").read_text())
LONG_CONTEXT = 205_000


class Advice(test_agents.Case):
    def paste_for_claude_code(self, name):
        text = SETTINGS["claude-code"][name] if name else ""
        claude_code.write(self.home / ".claude/settings.json", f"{{{text}}}")

    def requests_of_claude_code(self, setting, context=0):
        """The bodies of the requests of one turn, in a model that takes a million tokens."""
        self.paste_for_claude_code(setting)
        out = self.home / f"out-{setting}"
        out.mkdir()
        launch = claude_code.Launch("Look around. [script:main]")
        replies = [[claude_code.bash("ls")] for _ in range(3)]
        model = claude_code.Mock(claude_code.Scenario([launch], {"main": replies}), out, debug=True)
        model.cached["main"] = context
        threading.Thread(target=model.serve_forever, daemon=True).start()
        self.addCleanup(model.server_close)
        self.addCleanup(model.shutdown)
        environment = self.environment() | {"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": model.url}
        environment |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "SHELL": "/bin/bash"}
        command = [str(test_agents.CLAUDE), "-p", "--model", "opus[1m]", "--allowedTools", "Bash"]
        claude_code.run_client(command, environment, out, launch)
        return [path.read_text() for path in sorted(out.glob("debug/req_*.json"))]

    def test_claude_code_keeps_the_cache_for_an_hour(self):
        kept_long = ['"ttl": "1h"' in self.requests_of_claude_code(it)[-1] for it in (None, "long_cache")]
        self.assertEqual(kept_long, [False, True])

    def test_claude_code_compacts_early(self):
        def compacts(setting):
            requests = self.requests_of_claude_code(setting, LONG_CONTEXT)
            return any("summary" in json.dumps(json.loads(it)["messages"][-1]).lower() for it in requests[1:])

        self.assertEqual([compacts(None), compacts("early_compaction")], [False, True])

    def test_claude_code_rings_the_bell(self):
        terminal = claude_in_a_terminal(self.home)
        self.paste_for_claude_code("bell")
        with terminal:
            terminal.wait_for("Do you want")
            deadline = time.monotonic() + PATIENCE_SECONDS
            while terminal.tmux("display-message", "-p", "#{window_bell_flag}").strip() != "1":
                self.assertLess(time.monotonic(), deadline, "the bell never rang")
                time.sleep(0.2)

    def test_codex_compacts_early(self):
        def compacts(text):
            home = self.home / f"home-{len(text)}"
            claude_code.write(home / ".codex/config.toml", text)
            steps = [codex.shell("echo hello"), codex.Say("Summary so far."), codex.Say("Done.")]
            usage = codex.token_usage((LONG_CONTEXT - 11_500) // 350)
            program = next(test_agents.MODULES.glob("@openai/codex-linux-*/vendor/*/bin/codex"))
            arguments = ["--codex", program, "--home", home, "--out", home / "out", "--project", home / "shop"]
            with (
                mock.patch.dict(codex.SCENARIOS, default=codex.Scenario([codex.Turn("Fill the context.", steps)])),
                mock.patch.object(codex, "token_usage", side_effect=[usage, codex.token_usage(2), codex.token_usage(3)]),
                mock.patch("builtins.print"),
            ):
                codex.run(codex.parse_args(list(map(str, arguments))))
            return '"type":"compacted"' in next(home.glob("out/rollout/*.jsonl")).read_text()

        self.assertEqual([compacts(""), compacts(SETTINGS["codex-cli"]["early_compaction"])], [False, True])
