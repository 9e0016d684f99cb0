"""What the real Claude Code and Codex do when hooktel is broken."""

import os
import shutil
from pathlib import Path

import test_agents
from test_agents import CLAUDE, MODULES


class BrokenProgram(test_agents.Case):
    """Each rig fails unless the agent plays its whole script."""

    def setUp(self):
        super().setUp()
        self.init("off")
        self.addCleanup(shutil.copy, os.environ["HOOKTEL"], self.program)
        Path(self.program).write_text(f'#!/bin/sh\necho "$1" >> {self.home}/ran\necho No. >&2\nexit 2\n')

    def test_claude_code_goes_on(self):
        self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry")
        self.assertIn("hook", (self.home / "ran").read_text())
        requests = (self.home / "out/minimal/api.jsonl").read_text().splitlines()
        self.assertEqual(len(requests), 2)

    def test_codex_goes_on(self):
        project = self.home / f"{self.home.name}-project"
        self.addCleanup(shutil.rmtree, f"/var/tmp/{project.name}-home", ignore_errors=True)
        self.play("codex.py", "minimal", "--codex", MODULES / ".bin/codex", "--project", project)
        self.assertIn("hook", (self.home / "ran").read_text())
