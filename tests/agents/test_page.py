"""The live page in Chromium, while the real Claude Code waits at a permission prompt in a terminal."""

import json
import os
import subprocess
import sys
from unittest import mock

import claude_code
import test_agents
from scripted.terminal import Terminal

COMMAND = "make deploy"
WATCHER = test_agents.HERE.parents[1] / "web/tests/watch-wait.js"


def claude_in_a_terminal(home):
    work, out = home / "work", home / "out"
    project = work / "project"
    work.mkdir()
    out.mkdir()
    arguments = ["", "--claude", test_agents.CLAUDE, "--home", home, "--out", out, "--no-telemetry"]
    with mock.patch.object(sys, "argv", list(map(str, arguments))):
        options = claude_code.parse_options()
    scenario = claude_code.Scenario([], {"main": [[claude_code.bash(COMMAND)], [claude_code.say("It is out.")]]})
    model = claude_code.Mock(scenario, out, False)
    claude_code.prepare(work, scenario, options)
    claude_code.write(project / "Makefile", "deploy:\n\t@echo done\n")
    answered_dialogs = {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": ["dummy-key"]},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    claude_code.write(home / ".claude/.claude.json", json.dumps(answered_dialogs))
    command = [test_agents.CLAUDE, "--permission-mode", "default", "Ship it [script:main]"]
    return Terminal(command, model, claude_code.client_env(work, model.url, "http/json", options), project)


class Page(test_agents.Case):
    def test_a_wait_shows_until_it_is_granted(self):
        terminal = claude_in_a_terminal(self.home)
        self.init("gateway", "--agent", "claude-code")
        address = self.hooktel("open", "--no-open").strip()
        environment = {"HOME": str(self.home), "PATH": os.environ["PATH"]}
        watching = ["node", WATCHER, address, COMMAND]
        with subprocess.Popen(watching, env=environment, stdout=subprocess.PIPE, text=True) as watcher:
            self.assertEqual(watcher.stdout.readline(), "open\n")
            with terminal:
                terminal.wait_for("Do you want")
                self.assertEqual(watcher.stdout.readline(), "waiting\n")
                terminal.press("Enter")
                terminal.wait_for("It is out.")
                self.assertEqual(watcher.stdout.readline(), "granted\n")
        self.assertEqual(watcher.returncode, 0)
