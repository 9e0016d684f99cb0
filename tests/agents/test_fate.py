"""Each real agent writes a file and changes it, and hooktel follows those lines into Git."""

import json
import threading
from unittest import mock

import claude_code
import codex
import test_agents
from scripted import copilot_cli, gemini_cli, opencode
from scripted.driver import Run
from scripted.script import Call, Scenario, Turn


def code(topic):
    return "".join(f"{topic}_amount_{number} = compute(basket, {topic}_rate_{number})\n" for number in range(6))


DRAFT, FINAL = code("draft"), code("final")
FIRST = code("kept") + DRAFT


def marked(mark, text):
    return "".join(mark + line for line in text.splitlines(keepends=True)).rstrip()


class Fate(test_agents.Case):
    def setUp(self):
        super().setUp()
        self.project = self.home / "shop"
        self.file = str(self.project / "tax.py")

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Demo", "-c", "user.email=demo@example.com", *arguments]
        return self.check(command, cwd=self.project, env=self.environment()).strip()

    def code_in(self, *home):
        found = json.loads(self.hooktel("show", "last", "--json", *home))["code"]
        lines = {state: count for state, count in found["lines"].items() if count}
        return found["fate"], lines, [commit["commit"] for commit in found["commits"]]

    def follow_the_lines(self):
        self.hooktel("flush", "--final")
        self.assertEqual(self.code_in(), ("uncommitted", {"uncommitted": 12}, []))
        self.git("add", "tax.py")
        self.git("commit", "-qm", "Tax")
        landed = ("landed", {"landed": 12}, [self.git("rev-parse", "HEAD")])
        self.assertEqual(self.code_in(), landed)
        history_alone = ["--home", str(self.home / "other")]
        self.addCleanup(self.hooktel, "stop", *history_alone)
        self.assertEqual(self.code_in(*history_alone), landed)

    def play_calls(self, agent, *calls):
        run = Run(agent, Scenario([Turn("Add the tax.", [*([call] for call in calls), "Done."])]), self.home)
        self.init("off", "--agent", agent.NAME)
        run.play()
        self.follow_the_lines()

    def test_claude_code(self):
        self.project.mkdir()
        self.git("init", "-qb", "main")
        self.init("off", "--agent", "claude-code")
        launch = claude_code.Launch("Add the tax. [script:main]")
        replies = [
            [claude_code.call("Write", file_path=self.file, content=FIRST)],
            [claude_code.call("Edit", file_path=self.file, old_string=DRAFT, new_string=FINAL)],
        ]
        model = claude_code.Mock(claude_code.Scenario([launch], {"main": replies}), self.home, debug=False)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        self.addCleanup(model.server_close)
        self.addCleanup(model.shutdown)
        environment = self.environment() | {"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": model.url}
        environment |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "SHELL": "/bin/bash"}
        command = [str(test_agents.CLAUDE), "-p", "--allowedTools", "Write,Edit"]
        claude_code.run_client(command, environment, self.project, launch)
        self.follow_the_lines()
        self.assertEqual(self.exported_fates(), [("landed", 12)])

    def exported_fates(self):
        self.hooktel("flush")
        return [(record["fate"], record["landed_lines"]) for record in self.records("CodeFate")]

    def test_codex(self):
        self.init("off", "--agent", "codex")
        steps = [
            codex.patch(f"*** Add File: tax.py\n{marked('+', FIRST)}"),
            codex.patch(f"*** Update File: tax.py\n@@\n{marked('-', DRAFT)}\n{marked('+', FINAL)}"),
            codex.Say("Done."),
        ]
        program = next(test_agents.MODULES.glob("@openai/codex-linux-*/vendor/*/bin/codex"))
        arguments = ["--codex", program, "--home", self.home, "--out", self.home / "out", "--project", self.project]
        with (
            mock.patch.dict(codex.SCENARIOS, default=codex.Scenario([codex.Turn("Add the tax.", steps)])),
            mock.patch("builtins.print"),
        ):
            self.assertEqual(codex.run(codex.parse_args(list(map(str, arguments)))), 0)
        self.follow_the_lines()

    def test_gemini_cli(self):
        change = {"file_path": "tax.py", "instruction": "Finish it.", "old_string": DRAFT, "new_string": FINAL}
        write = Call("write_file", {"file_path": "tax.py", "content": FIRST}, "Successfully")
        self.play_calls(gemini_cli, write, Call("replace", change, "Successfully"))

    def test_copilot_cli(self):
        change = {"path": self.file, "old_str": DRAFT, "new_str": FINAL}
        write = Call("create", {"path": self.file, "file_text": FIRST}, "Created")
        self.play_calls(copilot_cli, write, Call("edit", change, "updated"))

    def test_opencode(self):
        change = {"filePath": self.file, "oldString": DRAFT, "newString": FINAL}
        write = Call("write", {"filePath": self.file, "content": FIRST}, "Wrote")
        self.play_calls(opencode, write, Call("edit", change, "applied"))
