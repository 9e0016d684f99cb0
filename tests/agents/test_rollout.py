"""The real agents under an administrator's settings, a project's hooks, and rules that keep them out."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import test_agents
import test_scripted
from scripted.driver import Run
from system_folders import cover_system_folders, write
from test_agents import CLAUDE, MODULES

CLAUDE_SETTINGS = Path("/etc/claude-code/managed-settings.json")


class Rollout(test_agents.Case):
    def setUp(self):
        cover_system_folders(self)
        super().setUp()

    def play(self, rig, scenario, *more):
        shutil.rmtree(self.home / "out", ignore_errors=True)
        super().play(rig, scenario, *more)

    def run_claude(self, scenario="minimal"):
        self.play("claude_code.py", scenario, "--claude", CLAUDE, "--no-telemetry")

    def run_codex(self, *more, scenario="minimal"):
        project = self.home / f"{self.home.name}-project"
        self.addCleanup(shutil.rmtree, f"/var/tmp/{project.name}-home", ignore_errors=True)
        self.play("codex.py", scenario, "--codex", MODULES / ".bin/codex", "--project", project, *more)

    def hooked(self, event_type):
        self.hooktel("flush", "--final")
        return len([record for record in self.records(event_type) if record["source"] == "hook"])

    def doctor(self):
        command = [self.program, "doctor"]
        return subprocess.run(command, env=self.environment(), cwd=self.home, capture_output=True, text=True, check=False)

    def status(self):
        self.hooktel("flush", "--final")
        return json.loads(self.hooktel("status", "--json"))


class Managed(Rollout):
    def check_policy(self, agent, path, text, run):
        """The policy stops the user's hooks, `doctor` says so, and managed hooks mend it."""
        self.init("off", "--agent", agent)
        write(path, text)
        run()
        self.assertEqual(self.hooked("UserPromptSubmit"), 0)
        self.assertIn(f"the policy in {path}", self.doctor().stdout)
        self.hooktel("init", "--scope", "managed", "--agent", agent)
        run()
        self.assertEqual(self.hooked("UserPromptSubmit"), 1)
        self.assertEqual(self.doctor().returncode, 0)

    def test_claude_with_managed_hooks_only(self):
        self.check_policy("claude-code", CLAUDE_SETTINGS, '{"allowManagedHooksOnly": true}', self.run_claude)

    def test_claude_with_hooks_from_plugins_only_in_a_drop_in(self):
        drop_in = "/etc/claude-code/managed-settings.d/10-hooks.json"
        self.check_policy("claude-code", drop_in, '{"strictPluginOnlyCustomization": ["hooks"]}', self.run_claude)

    def test_codex_with_managed_hooks_only_and_no_review(self):
        def run():
            has_managed_hooks = Path("/etc/codex/hooks.json").exists()
            self.run_codex(*(["--enforce-hook-trust"] if has_managed_hooks else []))

        self.check_policy("codex", "/etc/codex/requirements.toml", "allow_managed_hooks_only = true", run)

    def test_claude_runs_managed_hooks_whatever_the_user_disables(self):
        self.hooktel("init", "--scope", "managed", "--agent", "claude-code")
        write(self.home / ".claude/settings.json", '{"disableAllHooks": true}')
        self.init("off", "--agent", "claude-code")
        self.run_claude()
        self.assertEqual((self.hooked("Stop"), self.doctor().returncode), (1, 0))

    def test_claude_with_a_policy_from_its_server_gets_hooks_of_the_users_own(self):
        def run():
            # It looks for such a policy only when it takes the model for Anthropic's own.
            own_model = "--env=_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL=1"
            self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry", own_model)

        self.hooktel("init", "--scope", "managed", "--agent", "claude-code")
        policy = self.home / ".claude/remote-settings.json"
        write(policy, '{"permissions": {"deny": ["WebFetch"]}}')
        run()
        self.assertEqual(self.hooked("Stop"), 0)
        self.assertIn(str(policy), self.doctor().stdout)
        self.init("off", "--agent", "claude-code")
        run()
        self.assertEqual((self.hooked("Stop"), self.doctor().returncode), (1, 0))

    def test_claudes_own_and_managed_hooks_count_once(self):
        self.init("off", "--agent", "claude-code")
        self.hooktel("init", "--scope", "managed", "--agent", "claude-code")
        self.run_claude()
        self.assertEqual([self.hooked(name) for name in ("UserPromptSubmit", "PreToolUse", "Stop")], [1, 1, 1])
        self.assertGreater(self.status()["payloads"]["dropped"]["duplicate"], 4)


class InProject(Rollout):
    def wired_at_launch(self, agent, program):
        """A rig makes its project afresh, so the hooks can only be added as the agent starts there."""
        (self.home / "bin").mkdir()
        (self.home / "bin/hooktel").symlink_to(self.program)
        init = shlex.join([self.program, "init", "--scope", "project", "--agent", agent])
        launcher = self.home / "launch"
        launcher.write_text(
            f'#!/bin/sh -e\nPATH={self.home}/bin:$PATH\n{init} </dev/null >&2\nexec {shlex.quote(str(program))} "$@"\n'
        )
        launcher.chmod(0o755)
        self.init("off", "--agent", agent)
        self.hooktel("uninstall", "--agent", agent)
        for own_hooks in (self.home / ".claude/settings.json", self.home / ".codex/hooks.json"):
            self.assertFalse(own_hooks.exists())
        return launcher

    def check_captured(self):
        self.assertEqual([self.hooked(name) for name in ("UserPromptSubmit", "PreToolUse", "Stop")], [1, 1, 1])

    def test_claude_runs_a_projects_hooks(self):
        launcher = self.wired_at_launch("claude-code", CLAUDE)
        self.play("claude_code.py", "minimal", "--claude", launcher, "--no-telemetry")
        self.check_captured()

    def test_codex_runs_a_trusted_projects_hooks(self):
        launcher = self.wired_at_launch("codex", MODULES / ".bin/codex")
        project = self.home / f"{self.home.name}-project"
        write(self.home / ".codex/config.toml", f'[projects."{project}"]\ntrust_level = "trusted"\n')
        self.run_codex("--codex", launcher)
        self.check_captured()


class KeptOut(Rollout):
    def configure(self, rules):
        self.init("gateway")
        with (self.home / ".config/hooktel/config.toml").open("a") as config:
            config.write(f"\n[capture]\n{rules}\n")
        self.hooktel("flush")

    def check_nothing_left(self):
        status = self.status()
        self.assertEqual((status["records"]["total"], self.receiver.services), (0, set()))
        self.assertGreater(status["gateway"]["counts"]["logs.dropped"], 0)
        self.assertEqual(json.loads(self.hooktel("import", "--json"))["records_added"], 0)

    def test_claude_and_codex_leave_nothing(self):
        self.configure("only = ['/elsewhere']")
        self.run_claude("subagent")
        self.run_codex(scenario="default")
        self.check_nothing_left()

    def test_a_session_without_hooks_leaves_nothing_either(self):
        self.configure("only = ['/elsewhere']")
        settings = self.home / ".claude/settings.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"disableAllHooks": True}))
        self.run_claude()
        self.check_nothing_left()

    def test_a_session_that_is_wanted_keeps_its_native_telemetry(self):
        self.configure("exclude = ['/elsewhere']")
        self.run_claude("subagent")
        capture = self.status()["capture"]
        self.assertEqual((capture["native_left_out"], capture["native_unplaced"]), (0, 0))
        self.assertEqual({record["cost_source"] for record in self.records("ModelRequest")}, {"agent"})
        self.run_codex(scenario="default")
        self.hooktel("flush", "--final")
        self.assertIn("codex_exec", self.receiver.services)


class SharedHooks(test_scripted.Scripted):
    def setUp(self):
        cover_system_folders(self)
        super().setUp()

    def capture_alone(self, agent, scope):
        run = self.wire(agent, agent.SCENARIOS["minimal"])
        run.environment.pop("GEMINI_CLI_SYSTEM_SETTINGS_PATH", None)
        self.hooktel("uninstall", "--agent", agent.NAME)
        init = self.in_project("init", "--agent", agent.NAME, "--scope", scope)
        self.assertEqual(init.returncode, 0, init.stderr)
        self.verify_run(run)

    def test_copilot_cli_with_managed_hooks_only(self):
        agent = test_scripted.copilot_cli
        policy = "/etc/github-copilot/managed-settings.json"
        write(policy, '{"allowManagedHooksOnly": true}')
        self.wire(agent, agent.SCENARIOS["minimal"]).play()
        self.assertEqual(self.hooktel("events", "--json", "--where", "imported!=true"), "")
        self.assertIn(f"the policy in {policy}", self.in_project("doctor").stdout)
        self.hooktel("init", "--agent", agent.NAME, "--scope", "managed")
        Run(agent, agent.SCENARIOS["minimal"], self.home).play()
        self.assertIn("PostToolUse", self.hooktel("events", "--json"))


for each_agent in test_scripted.AGENTS:
    for each_scope in ("project", "managed"):
        test_scripted.add_test(SharedHooks, SharedHooks.capture_alone, each_agent, each_scope)
