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
    # The provider runs a web search, for which no hook fires.
    "direct": {"ok": 10, "error": 3},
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
        text = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"]))).decode()
        self.server.bodies.append(text)
        body = json.loads(text)
        for resource in body.get("resourceLogs", []):
            names = {a["key"]: a["value"].get("stringValue") for a in resource["resource"]["attributes"]}
            logs = [log for scope in resource["scopeLogs"] for log in scope["logRecords"]]
            self.server.services.add(names["service.name"])
            if names["service.name"] == "claude-code-hooks":
                self.server.records += [json.loads(log["body"]["stringValue"]) | {"resource": names} for log in logs]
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
        self.receiver.records, self.receiver.services, self.receiver.bodies = [], set(), []
        threading.Thread(target=self.receiver.serve_forever, daemon=True).start()
        self.addCleanup(self.receiver.server_close)
        self.addCleanup(self.receiver.shutdown)

    def environment(self):
        folders = {"CLAUDE_CONFIG_DIR": f"{self.home}/.claude", "CODEX_HOME": f"{self.home}/.codex"}
        return {"HOME": str(self.home), "PATH": f"{self.home}/bin:/usr/bin:/bin", **folders}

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

    def verify(self, outcomes, usage, native, disagreements=0):
        """`usage` has the four token counts of each request that the model answered."""
        self.hooktel("flush", "--final")
        stored = [json.loads(line)["event_id"] for line in self.hooktel("events", "--json").splitlines()]
        self.assertCountEqual([r["event_id"] for r in self.records()], stored)
        self.assertEqual(self.records("Unparsed"), [])
        closing = [r for r in self.records() if "tool_type" in r and "outcome" in r]
        self.assertEqual(Counter(r["outcome"] for r in closing), Counter(outcomes))
        self.assertEqual(len({r["tool_use_id"] for r in closing}), len(closing))
        self.assertEqual([r for r in closing if "duration_ms" not in r and r["tool_name"] != "web_search"], [])
        answered = [r for r in self.records("ModelRequest") if r["outcome"] == "ok"]
        self.assertCountEqual([tuple(r[name] for name in TOKENS) for r in answered], usage)
        in_turns = sum(r.get("turn_output_tokens", 0) for r in self.records("TurnSummary"))
        self.assertEqual(in_turns, sum(counts[1] for counts in usage))
        if native is not None:
            self.assertEqual(len(self.receiver.services) > 1, native == "gateway")
        status = json.loads(self.hooktel("status", "--json"))
        self.assertEqual((status["transcripts"], status["late_evidence"]), ({}, 0))
        doubts = [v for v in status["understanding"] if v["unknown_shapes"] or v["turns_without_requests"]]
        self.assertEqual(doubts, [])
        self.assertEqual(sum(v["sessions_that_disagree"] for v in status["understanding"]), disagreements)
        self.assertEqual(json.loads(self.hooktel("import", "--json"))["records_added"], 0)


class Player(Case):
    """Plays a scenario on one version of an agent."""

    claude_program = CLAUDE
    claude_outcomes = CLAUDE_OUTCOMES
    codex_program = MODULES / ".bin/codex"
    code_mode_model = codex.CODE_MODE_MODEL
    codex_outcomes = CODEX_OUTCOMES
    compaction_requests = 2
    has_native_request_ids = True
    is_newest = True

    def claude(self, scenario, native):
        (self.home / "bin").mkdir()
        (self.home / "bin/claude").symlink_to(self.claude_program)
        self.init(native)
        # The recording hooks name every event, for which an old version would ignore their file.
        capture = ["--capture"] if self.is_newest and scenario != "worktree-hooked" else []
        self.play("claude_code.py", scenario, "--claude", self.claude_program, "--no-telemetry", *capture)
        out = self.home / "out" / scenario
        served = [json.loads(line) for line in (out / "api.jsonl").read_text().splitlines()]
        misses_compaction = scenario == "session" and (native == "off" or not self.has_native_request_ids)
        if misses_compaction:
            # A transcript has no row for a compaction's requests.
            del served[4 : 4 + self.compaction_requests]
        keys = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        usage = [tuple(r["usage"][key] for key in keys) for r in served if r["status"] == 200]
        self.verify(self.claude_outcomes[scenario], usage, native, int(misses_compaction and self.is_newest))
        if capture:
            wired = json.loads((self.home / ".claude/settings.json").read_text())["hooks"]
            fired = (json.loads(line)["hook_event_name"] for line in (out / "hooks.jsonl").read_bytes().splitlines())
            missed = Counter(name for name in fired if name in wired)
            missed -= Counter(r["event_type"] for r in self.records() if r["source"] == "hook")
            self.assertEqual(missed, Counter())
        if scenario == "mcp" and self.is_newest:
            servers = {r["mcp_server"] for r in self.records("PostToolUse")}
            self.assertEqual(servers, {"demo-server_one", "my.docs v2", "team__db", "plugin:demo-kit:store"})

    def codex(self, scenario, native):
        self.init(native)
        project = self.home / f"{self.home.name}-project"
        self.addCleanup(shutil.rmtree, f"/var/tmp/{project.name}-home", ignore_errors=True)
        script = codex.SCENARIOS[scenario]
        model = script.model if script.model == codex.DIRECT_MODEL else self.code_mode_model
        chosen = ["--codex", self.codex_program, "--config", f'model="{model}"']
        self.play("codex.py", scenario, *chosen, "--project", project)
        steps = [step for turn in script.turns for step in turn.steps] + script.subagent
        unanswered = (codex.HttpError, codex.Stall) + ((codex.Search,) if script.model != codex.DIRECT_MODEL else ())
        usage = []
        for number in range(sum(not isinstance(step, unanswered) for step in steps)):
            counts = codex.token_usage(number + 1)
            cached = counts["input_tokens_details"]["cached_tokens"]
            usage.append((counts["input_tokens"] - cached, counts["output_tokens"], cached, 0))
        # An older Codex exits on an interrupt before it has sent any telemetry.
        is_silent = scenario == "interrupt" and not self.is_newest
        self.verify(self.codex_outcomes[scenario], usage, None if is_silent else native)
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

    def test_codex_runs_notify_on_request_even_while_its_hooks_are_untrusted(self):
        project = self.home / f"{self.home.name}-project"
        self.addCleanup(shutil.rmtree, f"/var/tmp/{project.name}-home", ignore_errors=True)
        self.init("off", "--notify")
        self.play("codex.py", "minimal", "--codex", MODULES / ".bin/codex", "--project", project, "--enforce-hook-trust")
        self.hooktel("flush", "--final")
        self.assertEqual([record["source"] for record in self.records("Stop")], ["notify"])

    def test_a_bare_claude_runs_no_hook_and_is_imported(self):
        self.init("off")
        self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry", "--claude-arg=--bare")
        self.hooktel("flush", "--final")
        self.assertEqual(self.records("PostToolUse"), [])
        self.hooktel("import")
        stored = [json.loads(line) for line in self.hooktel("events", "--json").splitlines()]
        self.assertEqual([r["imported"] for r in stored if r["event_type"] == "PostToolUse"], [True])

    def test_the_plugin_captures_without_init(self):
        self.init("off")
        self.hooktel("uninstall")
        (self.home / ".claude/settings.json").write_text("{}")
        plugin = ["--claude-arg=--plugin-dir", f"--claude-arg={HERE.parent.parent / 'config/claude-plugin'}"]
        path = f"PATH={Path(self.program).parent}:/usr/bin:/bin"
        self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry", *plugin, "--env", path)
        self.assertLessEqual({"SessionStart", "PreToolUse", "PostToolUse", "Stop"}, self.captured())


class StopHook(Case):
    def test_a_turn_that_a_slow_stop_hook_continues_counts_once(self):
        mark = self.home / "sent-back"
        # It takes longer than a turn has to be quiet for its summary.
        command = f"test -e {mark} && exit 0; touch {mark}; sleep 5; echo 'Check again.' >&2; exit 2"
        settings = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}}
        claude_code.write(self.home / ".claude/settings.json", json.dumps(settings))
        self.init("off")
        self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry")
        self.hooktel("flush", "--final")
        self.assertEqual(len(self.records("Stop")), 2)
        self.assertEqual([r["turn_requests"] for r in self.records("TurnSummary")], [3])


def add_scenarios(suite, play, names):
    for name in names:
        for native in ("gateway", "off"):
            title = f"test_{play.__name__}_{name.replace('-', '_')}_{native}"
            setattr(suite, title, lambda case, s=name, n=native: play(case, s, n))


class Scenarios(Player):
    pass


assert CLAUDE_OUTCOMES.keys() == claude_code.scenarios(Path()).keys()
assert CODEX_OUTCOMES.keys() == codex.SCENARIOS.keys()
add_scenarios(Scenarios, Player.claude, CLAUDE_OUTCOMES)
add_scenarios(Scenarios, Player.codex, CODEX_OUTCOMES)
