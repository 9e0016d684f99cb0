"""The real Gemini CLI, Copilot CLI and OpenCode, wired by `hooktel init` alone, against a scripted model."""

import json
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import test_agents
from scripted import copilot_cli, gemini_cli, opencode
from scripted.driver import Run, write
from scripted.script import Call, Scenario, Turn
from scripted.terminal import Terminal
from test_agents import TOKENS

AGENTS = [gemini_cli, copilot_cli, opencode]
# Gemini CLI's chats lack requests that these scenarios make.
NEEDS_NATIVE = {(gemini_cli, "api-error"), (gemini_cli, "auto-model"), (gemini_cli, "subagent")}
# These are the same whether a call was captured or imported.
SHARED_FIELDS = ("event_id", "event_type", "turn_id", "agent_id", "in_subagent_type", "project", "tool_use_id")
SHARED_FIELDS += ("tool_name", "tool_type", "bash_cli", "mcp_server", "skill", "outcome", "error_type", "exit_code")


def closings(records):
    return [record for record in records if "tool_type" in record and "outcome" in record]


def shared(records):
    return [{name: record.get(name) for name in SHARED_FIELDS} for record in records]


class Scripted(test_agents.Case):
    def environment(self):
        return {"HOME": str(self.home), "PATH": "/usr/bin:/bin"}

    def wire(self, agent, scenario, native="off", *more):
        run = Run(agent, scenario, self.home)
        self.init(native, "--agent", agent.NAME, *more)
        return run

    def in_project(self, *arguments):
        command = [self.program, *arguments]
        return subprocess.run(
            command, env=self.environment(), cwd=self.home / "shop", capture_output=True, text=True, check=False
        )

    def check_calls(self, run):
        closed = {record["tool_use_id"].split("__")[-1]: record for record in closings(self.records())}
        self.assertEqual(len(closings(self.records())), len(run.model.calls))
        for call in run.model.calls:
            script, record = call.script, closed[call.id]
            expected = {"tool_name": script.name, "outcome": script.outcome, "project": "shop", **script.fields}
            self.assertEqual({name: record.get(name) for name in expected}, expected)
            self.assertEqual("agent_id" in record, call.thread == "subagent", record)
            # A call whose arguments are not JSON may never start.
            self.assertTrue("duration_ms" in record or isinstance(script.arguments, str), record)
            self.assertNotIn("post_missing", record)

    def check_requests(self, run, has_native):
        """No source has OpenCode's request for a title, or the tokens of a reply that it aborted."""
        served = [r for r in run.model.requests if r.status == 200 and (r.thread != "side" or has_native)]
        if run.agent is opencode and run.scenario is opencode.SCENARIOS["interrupt"]:
            served = []
        answered = [record for record in self.records("ModelRequest") if record["outcome"] == "ok"]
        usage = [(r.prompt - r.cached, r.output, r.cached, 0) for r in served]
        self.assertCountEqual([tuple(record[name] for name in TOKENS) for record in answered], usage)
        self.assertEqual([record for record in answered if "cost_usd" not in record], [])
        in_turns = sum(record.get("turn_output_tokens", 0) for record in self.records("TurnSummary"))
        self.assertEqual(in_turns, sum(r.output for r in served))
        attempts = sum(record.get("attempts", 1) for record in self.records("ModelRequest") if record["outcome"] != "interrupted")
        self.assertEqual(attempts, len(served) + sum(r.status != 200 for r in run.model.requests))

    def check_turns(self, run):
        turns = run.scenario.turns
        self.assertEqual([record["outcome"] for record in self.records("TurnSummary")], [t.outcome for t in turns])
        self.assertEqual(sum(record["turn_calls"] for record in self.records("TurnSummary")), len(run.model.calls))
        self.assertEqual(sum(record["trigger"] == "user" for record in self.records("UserPromptSubmit")), len(turns))
        succeeded = [call for call in run.model.calls if call.script.outcome == "ok"]
        skills = [call.script.fields["skill"] for call in succeeded if "skill" in call.script.fields]
        self.assertEqual([record["skill"] for record in self.records("SkillActivated")], skills)
        dispatched = [(c.id, c.script.fields["subagent_type"]) for c in succeeded if "subagent_type" in c.script.fields]
        stops = self.records("SubagentStop")
        self.assertEqual([(r["parent_tool_use_id"].split("__")[-1], r["subagent_type"]) for r in stops], dispatched)

    def check_accounts(self):
        status = json.loads(self.hooktel("status", "--json"))
        self.assertEqual((status["transcripts"], status["late_evidence"], self.records("Unparsed")), ({}, 0, []))
        doubts = ("unknown_shapes", "turns_without_requests", "sessions_that_disagree")
        self.assertEqual([v for v in status["understanding"] if any(v[name] for name in doubts)], [])
        self.assertEqual(json.loads(self.hooktel("import", "--json"))["records_added"], 0)

    def check_import(self):
        """An import into another home gives the same calls, and the requests that a history has."""
        other = ["--home", self.home / "other"]
        self.addCleanup(self.hooktel, *other, "stop")
        self.hooktel(*other, "import")
        imported = [json.loads(line) for line in self.hooktel(*other, "events", "--json").splitlines()]
        self.assertCountEqual(shared(closings(imported)), shared(closings(self.records())))
        requests = [record for record in self.records("ModelRequest") if record["source"] != "native"]
        self.assertCountEqual(shared(r for r in imported if r["event_type"] == "ModelRequest"), shared(requests))

    def verify_run(self, run, has_native=False):
        run.play()
        self.hooktel("flush", "--final")
        self.assertEqual({record["agent_tool"] for record in self.records()}, {run.agent.NAME})
        self.check_calls(run)
        self.check_requests(run, has_native)
        self.check_turns(run)
        self.check_accounts()
        self.check_import()


class Scenarios(Scripted):
    def scenario(self, agent, name):
        has_native = (agent, name) in NEEDS_NATIVE
        self.verify_run(self.wire(agent, agent.SCENARIOS[name], "gateway" if has_native else "off"), has_native)
        if all(turn.outcome == "ok" for turn in agent.SCENARIOS[name].turns):
            audit = self.in_project("audit", "--expect-command", "true")
            self.assertEqual(audit.returncode, 0, audit.stdout + audit.stderr)


class SecondRoute(Scripted):
    """Copilot CLI runs the hooks in a project's Claude Code settings."""

    def wire_claude_code(self):
        init = self.in_project("init", "--agent", "claude-code", "--scope", "project", "--native", "off")
        self.assertEqual(init.returncode, 0, init.stderr)

    def test_an_event_that_comes_by_three_routes_counts_once(self):
        run = self.wire(copilot_cli, copilot_cli.SCENARIOS["tools"])
        self.wire_claude_code()
        self.in_project("init", "--agent", "copilot-cli", "--scope", "project")
        self.verify_run(run)
        counts = Counter(record["event_type"] for record in self.records())
        # The call whose arguments are not JSON never starts.
        expected = {"SessionStart": 1, "PreToolUse": len(run.model.calls) - 1, "Stop": 1, "SessionEnd": 1}
        self.assertEqual({name: counts[name] for name in expected}, expected)
        self.assertGreater(json.loads(self.hooktel("status", "--json"))["payloads"]["dropped"]["duplicate"], 20)

    def test_claude_codes_hooks_alone_capture_it(self):
        run = self.wire(copilot_cli, copilot_cli.SCENARIOS["subagent"])
        self.hooktel("uninstall", "--agent", "copilot-cli")
        self.wire_claude_code()
        self.verify_run(run)

    def test_the_guard_keeps_a_missing_hooktel_from_denying_a_call(self):
        denied = Call("bash", {"command": "touch a", "description": "Run it"}, "enied", "denied")
        run = self.wire(copilot_cli, Scenario([Turn("Make a file.", [[denied], "No."])]))
        hooks = self.home / ".copilot/hooks/hooktel.json"
        hooks.write_text(hooks.read_text().replace(" || true", ""))
        self.addCleanup(shutil.copy, os.environ["HOOKTEL"], self.program)
        os.remove(self.program)
        run.play()
        self.assertFalse((run.project / "a").exists())


class BrokenProgram(Scripted):
    """What the model is sent, what the agent prints and how it exits are the same as without hooktel."""

    def behaviour(self, agent, is_wired):
        for made in ("shop", ".gemini", ".copilot", ".local/share/opencode", ".config/opencode"):
            shutil.rmtree(self.home / made, ignore_errors=True)
        run = Run(agent, agent.SCENARIOS["minimal"], self.home)
        if is_wired:
            shutil.copy(os.environ["HOOKTEL"], self.program)
            self.init("off", "--agent", agent.NAME)
            os.remove(self.program)
        return run

    def observed(self, run):
        run.play()
        conversations = [r.body.get("messages") or r.body["contents"] for r in run.model.requests if r.thread == "main"]
        # Ids, times, process numbers and the listing of the home differ from run to run.
        sent = [[re.sub(r"[0-9a-f-]{36}|\d+", "", json.dumps(message)) for message in it[1:]] for it in conversations]
        # Copilot CLI prints how long a slow call took.
        return sent, [(output.returncode, re.sub(r" +\d+s\b", "", output.stdout)) for output in run.outputs]

    def changes_nothing(self, agent):
        self.addCleanup(shutil.copy, os.environ["HOOKTEL"], self.program)
        expected = self.observed(self.behaviour(agent, is_wired=False))
        ran = self.home / "ran"
        failing = f"#!/bin/sh\necho >> {ran}\necho No.; echo No. >&2; exit 2\n"
        slow = f"#!/bin/sh\necho >> {ran}\nexec sleep 6\n"
        for name, script in {"missing": None, "failing": failing, "slow": slow}.items():
            with self.subTest(name):
                ran.unlink(missing_ok=True)
                run = self.behaviour(agent, is_wired=True)
                if script:
                    write(Path(self.program), script)
                    os.chmod(self.program, 0o755)
                self.assertEqual(self.observed(run), expected)
                self.assertEqual(ran.exists(), script is not None)


class Permissions(Scripted):
    def a_granted_wait_is_no_part_of_the_calls_time(self, agent):
        with Terminal.of(self.wire(agent, agent.ASKED)) as terminal:
            terminal.wait_for(agent.PERMISSION_PROMPT)
            time.sleep(3)
            terminal.press("Enter")
            terminal.wait_for("It is made.")
            time.sleep(2)
        self.hooktel("flush", "--final")
        (call,) = closings(self.records())
        (request,) = self.records("PermissionRequest")
        (turn,) = self.records("TurnSummary")
        self.assertEqual((call["outcome"], call["tool_use_id"]), ("ok", request["tool_use_id"]))
        if agent is gemini_cli:
            # None of its sources says when the user answered.
            self.assertEqual((call.get("wait_ms"), call.get("duration_ms")), (None, None))
            return
        self.assertGreater(call["wait_ms"], 2000)
        self.assertEqual(turn["turn_wait_ms"], call["wait_ms"])
        self.assertLessEqual(call["wait_ms"] + call["duration_ms"], turn["turn_wall_ms"])


class Telemetry(Scripted):
    def sends_no_content(self, agent):
        """Each agent is told to put all that it can into its own telemetry."""
        secret = agent.HELLO.arguments | {"command": "echo hushcommand"}
        steps = [[Call(agent.HELLO.name, secret, "hushcommand")], "hushreply"]
        settings = {"experimental": {"openTelemetry": True}} if agent is opencode else {}
        run = self.wire(agent, Scenario([Turn("hushprompt", steps)], settings=settings), "gateway")
        url = self.hooktel("open", "--no-open").split("/?code=")[0]
        run.environment |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer {self.hooktel('token').strip()}",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
            "GEMINI_TELEMETRY_LOG_PROMPTS": "true",
            "GEMINI_TELEMETRY_TRACES_ENABLED": "true",
        }
        self.verify_run(run, has_native=agent is gemini_cli)
        native = [body for body in self.receiver.bodies if f'"service.name","value":{{"stringValue":"{agent.SERVICE}"' in body]
        self.assertNotEqual(native, [])
        self.assertEqual([re.findall(r".{0,80}hush.{0,20}", body) for body in self.receiver.bodies if "hush" in body], [])


class Settings(Scripted):
    def offers_the_mcp_tools(self, agent):
        run = self.wire(agent, agent.SCENARIOS["minimal"], "off", "--mcp")
        run.play()
        offered = json.dumps([request.body.get("tools") for request in run.model.requests])
        self.assertRegex(offered, r"hooktel[-_]findings")

    def test_gemini_cli_runs_no_hook_in_an_untrusted_folder_and_doctor_says_so(self):
        run = self.wire(gemini_cli, gemini_cli.SCENARIOS["minimal"])
        self.assertEqual(self.in_project("doctor").returncode, 0)
        write(self.home / ".gemini/trustedFolders.json", {str(run.project): "DO_NOT_TRUST"})
        self.assertRaises(AssertionError, run.play)
        doctor = self.in_project("doctor")
        self.assertNotEqual(doctor.returncode, 0)
        self.assertIn("untrusted folder", doctor.stdout)
        self.assertEqual(self.records("SessionStart"), [])

    def test_copilot_cli_skips_an_untrusted_projects_hooks_and_doctor_says_so(self):
        scenario = Scenario(copilot_cli.SCENARIOS["minimal"].turns, flags=["--allow-all-tools"])
        run = Run(copilot_cli, scenario, self.home)
        self.in_project("init", "--agent", "copilot-cli", "--scope", "project")
        run.play()
        self.assertEqual(self.hooktel("events", "--json", "--where", "imported!=true"), "")
        self.assertIn("untrusted folder", self.in_project("doctor").stdout)


def add_test(suite, method, agent, *arguments):
    title = "_".join(["test", agent.NAME, *(arguments or [method.__name__])]).replace("-", "_")
    setattr(suite, title, lambda case: method(case, agent, *arguments))


for each_agent in AGENTS:
    for scenario_name in each_agent.SCENARIOS:
        add_test(Scenarios, Scenarios.scenario, each_agent, scenario_name)
    add_test(BrokenProgram, BrokenProgram.changes_nothing, each_agent)
    add_test(Permissions, Permissions.a_granted_wait_is_no_part_of_the_calls_time, each_agent)
    add_test(Telemetry, Telemetry.sends_no_content, each_agent)
    add_test(Settings, Settings.offers_the_mcp_tools, each_agent)
