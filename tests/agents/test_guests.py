"""What real agents do with hooktel's hooks when they are another agent's, or when hooktel is gone."""

import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import test_agents
from test_agents import CLAUDE, MODULES


class ChatModel(BaseHTTPRequestHandler):
    """Asks Copilot CLI to make one file, and then ends the turn."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        has_called = any(message["role"] == "tool" for message in request["messages"])
        if has_called or not request.get("tools"):
            message, reason = {"content": "Done."}, "stop"
        else:
            arguments = json.dumps({"command": "touch made.txt", "description": "Make a file"})
            call = {
                "index": 0,
                "id": "call_1",
                "type": "function",
                "function": {"name": "bash", "arguments": arguments},
            }
            message, reason = {"tool_calls": [call]}, "tool_calls"
        choice = {"index": 0, "finish_reason": reason, "delta": {"role": "assistant", **message}}
        chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "demo", "choices": [choice]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())


class Copilot(test_agents.Case):
    def setUp(self):
        super().setUp()
        self.project = self.home / "shop"
        self.check(["git", "init", "--quiet", self.project])
        init = [self.program, "init", "--agent", "claude-code", "--scope", "project", "--native", "off"]
        self.check(init, env=self.environment(), cwd=self.project)
        self.model = ThreadingHTTPServer(("127.0.0.1", 0), ChatModel)
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        self.addCleanup(self.model.server_close)
        self.addCleanup(self.model.shutdown)

    def makes_the_file(self):
        environment = {
            "HOME": str(self.home),
            "PATH": f"/usr/bin:/bin:{Path(shutil.which('node')).parent}",
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": f"http://127.0.0.1:{self.model.server_port}/v1",
            "COPILOT_PROVIDER_API_KEY": "made-up",
            "COPILOT_MODEL": "demo",
        }
        copilot = [MODULES / ".bin/copilot", "-p", "Make a file.", "--allow-all-tools", "--trust-folder"]
        self.check(copilot, env=environment, cwd=self.project, input="")
        return (self.project / "made.txt").exists()

    def test_its_events_are_its_own(self):
        self.assertTrue(self.makes_the_file())
        records = [json.loads(line) for line in self.hooktel("events", "--json").splitlines()]
        self.assertEqual({(r["agent_tool"], r["project"]) for r in records}, {("copilot-cli", "shop")})
        self.assertEqual([r["bash_cli"] for r in records if r["event_type"] == "PostToolUse"], ["touch"])

    def test_a_missing_hooktel_denies_nothing(self):
        self.addCleanup(shutil.copy, os.environ["HOOKTEL"], self.program)
        os.remove(self.program)
        settings = self.project / ".claude/settings.json"
        installed = settings.read_text()
        settings.write_text(installed.replace(" >/dev/null 2>&1 || true", ""))
        self.assertFalse(self.makes_the_file(), "without the guard, Copilot denies the call")
        settings.write_text(installed)
        self.assertTrue(self.makes_the_file())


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
