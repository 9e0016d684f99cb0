"""The real Claude Code and Codex, wired by `hooktel init` alone, against a scripted model.

Run it with tests/agents/run, which installs the agents and makes the loopback-only namespace.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import unittest
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import claude_code
import codex

HERE = Path(__file__).parent
MODULES = Path(os.environ["AGENT_MODULES"])
CLAUDE = next(MODULES.glob("@anthropic-ai/claude-code-linux-*/claude"))
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")

# The outcomes that each scenario's script leads to.
CLAUDE_OUTCOMES = {
    "minimal": {"ok": 1},
    "tools": {"ok": 12, "error": 5},
    "parallel": {"ok": 5},
    "tasks": {"ok": 4},
    "mcp": {"ok": 7, "error": 1},
    "skills": {"ok": 4, "error": 1},
    "subagent": {"ok": 7},
    "permissions": {"denied": 3},
    "api-error": {"ok": 1},
    "session": {"ok": 2},
    "control": {"interrupted": 1},
    "worktree": {"ok": 3},
    # With --home the rig registers no WorktreeCreate hook, and neither does hooktel.
    "worktree-hooked": {"ok": 3},
}
CODEX_OUTCOMES = {
    "default": {"ok": 9, "error": 3},
    "direct": {"ok": 9, "error": 3},
    "minimal": {"ok": 1},
    "api-error": {},
    "large-prompt": {},
    "long-command": {"ok": 1, "abandoned": 1},
    # A patch sent through the shell is two calls: the shell's and the patch's.
    "odd-tools": {"ok": 4},
    "approval": {"denied": 1},
    "compact": {"ok": 1},
    "interrupt": {},
}


class Receiver(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(gzip.decompress(self.rfile.read(int(self.headers["Content-Length"]))))
        for resource in body.get("resourceLogs", []):
            names = {a["key"]: a["value"].get("stringValue") for a in resource["resource"]["attributes"]}
            logs = [log for scope in resource["scopeLogs"] for log in scope["logRecords"]]
            self.server.services.add(names["service.name"])
            if names["service.name"] == "claude-code-hooks":
                self.server.records += [json.loads(log["body"]["stringValue"]) for log in logs]
        self.send_response(204)
        self.end_headers()


class Case(unittest.TestCase):
    def setUp(self):
        claude_code.require_loopback_only()
        # Codex does not install its sandbox helpers in a home under /tmp.
        self.home = Path(tempfile.mkdtemp(dir="/var/tmp"))
        self.addCleanup(shutil.rmtree, self.home, ignore_errors=True)
        (self.home / "my tools").mkdir()
        self.program = shutil.copy(os.environ["HOOKTEL"], self.home / "my tools")
        self.addCleanup(self.hooktel, "stop")
        self.receiver = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
        self.receiver.records, self.receiver.services = [], set()
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        self.addCleanup(self.receiver.server_close)
        self.addCleanup(self.receiver.shutdown)

    def environment(self):
        folders = {"CLAUDE_CONFIG_DIR": f"{self.home}/.claude", "CODEX_HOME": f"{self.home}/.codex"}
        return {"HOME": str(self.home), "PATH": "/usr/bin:/bin", **folders}

    def hooktel(self, *arguments, stdin=""):
        return self.check([self.program, *arguments], env=self.environment(), cwd=self.home, input=stdin)

    def check(self, command, **options):
        ran = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)
        self.assertEqual(ran.returncode, 0, ran.stdout + ran.stderr)
        return ran.stdout

    def init(self, native, *more):
        endpoint = f"http://127.0.0.1:{self.receiver.server_port}"
        self.hooktel("init", "--endpoint", endpoint, "--protocol", "http/json", "--native", native, *more)

    def play(self, rig, scenario, *more):
        common = ["--home", self.home, "--out", self.home / "out", "--scenario", scenario]
        self.check([sys.executable, HERE / rig, *common, *more])

    def records(self, event_type=None):
        return [r for r in self.receiver.records if event_type in (None, r["event_type"])]

    def verify(self, outcomes, usage, native):
        """`usage` has the four token counts of each request that the model answered."""
        self.hooktel("flush", "--final")
        stored = [json.loads(line)["event_id"] for line in self.hooktel("events", "--json").splitlines()]
        self.assertCountEqual([r["event_id"] for r in self.records()], stored)
        self.assertEqual(self.records("Unparsed"), [])
        closing = [r for r in self.records() if "tool_type" in r and "outcome" in r]
        self.assertEqual(Counter(r["outcome"] for r in closing), Counter(outcomes))
        self.assertEqual(len({r["tool_use_id"] for r in closing if "duration_ms" in r}), len(closing))
        answered = [r for r in self.records("ModelRequest") if r["outcome"] == "ok"]
        self.assertCountEqual([tuple(r[name] for name in TOKENS) for r in answered], usage)
        in_turns = sum(r.get("turn_output_tokens", 0) for r in self.records("TurnSummary"))
        self.assertEqual(in_turns, sum(counts[1] for counts in usage))
        self.assertEqual(len(self.receiver.services) > 1, native == "gateway")
        status = json.loads(self.hooktel("status", "--json"))
        self.assertEqual((status["transcripts"], status["late_evidence"]), ({}, 0))


class Scenarios(Case):
    def claude(self, scenario, native):
        self.init(native)
        capture = [] if scenario == "worktree-hooked" else ["--capture"]
        self.play("claude_code.py", scenario, "--claude", CLAUDE, "--no-telemetry", *capture)
        out = self.home / "out" / scenario
        served = [json.loads(line) for line in (out / "api.jsonl").read_text().splitlines()]
        if (scenario, native) == ("session", "off"):
            # A transcript has no row for a compaction's two requests.
            served = served[:4] + served[6:]
        keys = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        usage = [tuple(r["usage"][key] for key in keys) for r in served if r["status"] == 200]
        self.verify(CLAUDE_OUTCOMES[scenario], usage, native)
        if capture:
            wired = json.loads((self.home / ".claude/settings.json").read_text())["hooks"]
            fired = (json.loads(line)["hook_event_name"] for line in (out / "hooks.jsonl").read_bytes().splitlines())
            missed = Counter(name for name in fired if name in wired)
            missed -= Counter(r["event_type"] for r in self.records() if r["source"] == "hook")
            self.assertEqual(missed, Counter())
        if scenario == "mcp":
            servers = {r["mcp_server"] for r in self.records("PostToolUse")}
            self.assertEqual(servers, {"demo-server_one", "my.docs v2", "team__db", "plugin:demo-kit:store"})

    def codex(self, scenario, native):
        self.init(native)
        project = self.home / f"{self.home.name}-project"
        self.addCleanup(shutil.rmtree, f"/var/tmp/{project.name}-home", ignore_errors=True)
        self.play("codex.py", scenario, "--codex", MODULES / ".bin/codex", "--project", project)
        script = codex.SCENARIOS[scenario]
        steps = [step for turn in script.turns for step in turn.steps] + script.subagent
        unanswered = (codex.HttpError, codex.Stall) + ((codex.Search,) if script.model != codex.DIRECT_MODEL else ())
        usage = []
        for number in range(sum(not isinstance(step, unanswered) for step in steps)):
            counts = codex.token_usage(number + 1)
            cached = counts["input_tokens_details"]["cached_tokens"]
            usage.append((counts["input_tokens"] - cached, counts["output_tokens"], cached, 0))
        self.verify(CODEX_OUTCOMES[scenario], usage, native)
        self.assertEqual(len(self.records("UserPromptSubmit")), len(script.turns) + (scenario == "direct"))
        self.assertEqual(len(self.records("Stop")), sum(turn.exit_code == 0 for turn in script.turns))
        if scenario in ("default", "direct"):
            failures = [(r.get("exit_code"), r.get("mcp_server")) for r in self.records("PostToolUseFailure")]
            self.assertCountEqual(failures, [(3, None), (None, None), (None, "demo-tracker")])
            self.assertCountEqual([r["skill"] for r in self.records("SkillActivated")], ["release-notes", "style-guide"])
        if (scenario, native) == ("api-error", "gateway"):
            self.assertEqual(self.records("ModelRequest")[0]["attempts"], 2)


class Settings(Case):
    def captured(self):
        self.hooktel("flush", "--final")
        return {r["event_type"] for r in self.records() if r["source"] == "hook"}

    def ignored(self, file, spoil, rig, *arguments):
        """Says whether the agent ran no hook of a spoilt file, and holds `doctor` to the same view."""
        self.init("off")
        path = self.home / file
        path.write_text(spoil(path.read_text()))
        self.play(rig, "minimal", *arguments)
        ignored = not self.captured()
        doctor = subprocess.run(
            [self.program, "doctor"], env=self.environment(), cwd=self.home, capture_output=True, text=True, check=False
        )
        self.assertEqual("ignore the whole file" in doctor.stdout, ignored, doctor.stdout)
        return ignored

    def claude_ignores(self, spoil):
        return self.ignored(".claude/settings.json", spoil, "claude_code.py", "--claude", CLAUDE, "--no-telemetry")

    def codex_ignores(self, spoil):
        project = self.home / f"{self.home.name}-project"
        self.addCleanup(shutil.rmtree, f"/var/tmp/{project.name}-home", ignore_errors=True)
        program = MODULES / ".bin/codex"
        return self.ignored(".codex/hooks.json", spoil, "codex.py", "--codex", program, "--project", project)

    def test_claude_ignores_a_file_with_a_comment(self):
        self.assertTrue(self.claude_ignores(lambda text: "// mine\n" + text))

    def test_claude_reads_a_byte_order_mark(self):
        self.assertFalse(self.claude_ignores(lambda text: "\ufeff" + text))

    def test_codex_ignores_a_file_with_a_comment(self):
        self.assertTrue(self.codex_ignores(lambda text: "// mine\n" + text))

    def test_codex_ignores_a_file_with_a_byte_order_mark(self):
        self.assertTrue(self.codex_ignores(lambda text: "\ufeff" + text))

    def test_the_plugin_captures_without_init(self):
        self.init("off")
        self.hooktel("uninstall")
        (self.home / ".claude/settings.json").write_text("{}")
        plugin = ["--claude-arg=--plugin-dir", f"--claude-arg={HERE.parent.parent / 'config/claude-plugin'}"]
        path = f"PATH={Path(self.program).parent}:/usr/bin:/bin"
        self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry", *plugin, "--env", path)
        self.assertLessEqual({"SessionStart", "PreToolUse", "PostToolUse", "Stop"}, self.captured())


def add_scenarios():
    assert CLAUDE_OUTCOMES.keys() == claude_code.scenarios(Path()).keys()
    assert CODEX_OUTCOMES.keys() == codex.SCENARIOS.keys()
    for play, names in ((Scenarios.claude, CLAUDE_OUTCOMES), (Scenarios.codex, CODEX_OUTCOMES)):
        for name in names:
            for native in ("gateway", "off"):
                title = f"test_{play.__name__}_{name.replace('-', '_')}_{native}"
                setattr(Scenarios, title, lambda case, p=play, s=name, n=native: p(case, s, n))


add_scenarios()
