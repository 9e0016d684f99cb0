"""OpenTelemetry's own settings, with the real agents."""

import json
import shutil

from test_agents import CLAUDE, MODULES, Case


class Tags(Case):
    def claude(self, *more):
        self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry", *more)

    def runs(self):
        self.hooktel("flush", "--final")
        self.assertTrue(self.records("ModelRequest"))
        return {record["resource"].get("ci.run") for record in self.records()}

    def test_a_job_tags_claude_through_init(self):
        environment = self.environment()
        self.environment = lambda: environment | {"OTEL_RESOURCE_ATTRIBUTES": "ci.run=7"}
        self.init("off")
        self.claude()
        self.assertEqual(self.runs(), {"7"})

    def test_claude_passes_hooktels_own_variable_on(self):
        self.init("off")
        self.claude("--env", "HOOKTEL_RESOURCE_ATTRIBUTES=ci.run=8")
        self.assertEqual(self.runs(), {"8"})

    def test_codex_passes_the_standard_variable_on(self):
        self.init("off")
        project = self.home / f"{self.home.name}-project"
        self.addCleanup(shutil.rmtree, f"/var/tmp/{project.name}-home", ignore_errors=True)
        tagged = ["--env", "OTEL_RESOURCE_ATTRIBUTES=ci.run=9"]
        self.play("codex.py", "minimal", "--codex", MODULES / ".bin/codex", "--project", project, *tagged)
        self.assertEqual(self.runs(), {"9"})


class Grpc(Case):
    def test_claude_reaches_the_gateway_over_grpc(self):
        self.init("gateway")
        path = self.home / ".claude/settings.json"
        settings = json.loads(path.read_text())
        protocols = [name for name in settings["env"] if name.endswith("_PROTOCOL")]
        self.assertTrue(protocols)
        settings["env"] |= dict.fromkeys(protocols, "grpc")
        path.write_text(json.dumps(settings))
        self.play("claude_code.py", "minimal", "--claude", CLAUDE, "--no-telemetry")
        self.hooktel("flush", "--final")
        self.assertIn("claude-code", self.receiver.services)
        self.assertEqual({record["cost_source"] for record in self.records("ModelRequest")}, {"agent"})
