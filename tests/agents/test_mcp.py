"""The four questions of the feedback loop, asked through the official MCP client and by the real Claude Code."""

import asyncio
import json
import sys
import time
from pathlib import Path
from unittest import mock

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

import claude_code
import test_agents

QUESTIONS = [
    ("report", {"by": ["tool_type"], "since": "1h"}),
    ("report", {"by": ["mcp_server"], "where": ["session_id=known", "tool_type=mcp"]}),
    ("compare", {"mark": "drop-edit"}),
    ("session", {"session": "known"}),
]
WITHOUT_ARGUMENTS = ["findings", "events", "health", "sessions", "show", "permissions", "unused", "budget", "summary"]


class Questions(test_agents.Case):
    def spool(self, seconds_ago, event, turn, **fields):
        folder = self.home / ".local/state/hooktel/spool"
        folder.mkdir(parents=True, exist_ok=True)
        name = f"{time.time_ns() - int(seconds_ago * 1e9):016x}{0:016x}"
        payload = {"hook_event_name": event, "session_id": "known", "prompt_id": f"turn-{turn}", **fields}
        (folder / name).write_text('{"format":1,"agent":"codex"}\n' + json.dumps(payload))

    def setUp(self):
        """40 turns. A third of the edits fail: as patches before the mark, and in the shell after it."""
        super().setUp()
        self.init("off", "--mcp")
        for turn in range(40):
            start = 3000 - 60 * turn
            self.spool(start, "UserPromptSubmit", turn, prompt=f"Task {turn}")
            attempts = 4 if turn == 7 else 1
            self.spool(start - 1, "PostModelRequest", turn, request_id=str(turn), status="completed", attempt_number=attempts)
            for step in range(6):
                call = {"tool_use_id": f"{turn}-{step}", "tool_input": {"command": f"sed -i {turn}{step}d a"}}
                tool = "apply_patch" if turn < 20 else "Bash"
                if step >= 3:
                    tool = "mcp__wiki__read" if (turn, step) == (0, 5) else "mcp__tracker__get"
                failed = step == 0 and turn != 3
                self.spool(start - 2 - step, "PostToolUse", turn, tool_name=tool, tool_response={"isError": failed}, **call)
            self.spool(start - (50 if turn == 12 else 10), "Stop", turn)
        self.hooktel("flush")
        self.hooktel("mark", "drop-edit", "--at", "1803s")

    def check_answers(self, answers):
        families, servers, comparison, run = (answer["data"] for answer in answers)
        self.assertEqual(max(families["rows"], key=lambda row: row["failures"])["tool_type"], "bash")
        self.assertEqual([(row["mcp_server"], row["calls"]) for row in servers["rows"]], [("tracker", 119), ("wiki", 1)])
        self.assertEqual(comparison["verdict"], "moved_to_shell")
        self.assertEqual(run["slowest_turns"][0]["turn_id"], "turn-12")
        self.assertEqual([(turn["turn_id"], turn["retries"]) for turn in run["retried_turns"]], [("turn-7", 3)])

    def test_through_the_official_client(self):
        async def ask():
            server = StdioServerParameters(command=self.program, args=["mcp"], env=self.environment())
            async with stdio_client(server) as streams, ClientSession(*streams) as session:
                await session.initialize()
                tools = (await session.list_tools()).model_dump(by_alias=True)["tools"]
                self.assertCountEqual([t["name"] for t in tools], ["report", "session", "compare", "search", *WITHOUT_ARGUMENTS])
                self.assertTrue(all(t["annotations"]["readOnlyHint"] and t["outputSchema"] for t in tools))
                # The client holds each result to its tool's output schema.
                calls = [*QUESTIONS, *((name, {"all": True} if name == "findings" else {}) for name in WITHOUT_ARGUMENTS)]
                results = [await session.call_tool(name, arguments) for name, arguments in calls]
                for name, arguments in calls:
                    whole = await session.call_tool(name, {**arguments, "all_fields": True})
                    self.assertIn("next_cursor", whole.model_dump(by_alias=True)["structuredContent"])
                return [result.model_dump(by_alias=True)["structuredContent"] for result in results]

        answers = asyncio.run(ask())
        self.check_answers(answers[:4])
        self.assertNotIn(None, answers)
        self.assertIn("dominant_mcp_server", [finding["finding"] for finding in answers[4]["data"]])
        self.assertEqual((len(answers[5]["data"]), answers[6]["data"]["problems"]), (20, []))

    def test_from_claude_code(self):
        replies = [[claude_code.call(f"mcp__hooktel__{name}", **arguments)] for name, arguments in QUESTIONS]
        launch = claude_code.Launch("How did it go? [script:main]")
        scenario = claude_code.Scenario([launch], {"main": replies}, allow="mcp__hooktel")
        out = self.home / "out"
        arguments = ["--claude", test_agents.CLAUDE, "--home", self.home, "--out", out, "--no-telemetry", "--capture"]
        with mock.patch.object(sys, "argv", ["rig", *map(str, arguments)]):
            options = claude_code.parse_options()
        claude_code.run(scenario, "http/protobuf", self.home / "work", out, options)
        hooks = map(json.loads, Path(out, "hooks.jsonl").read_bytes().splitlines())
        self.check_answers([json.loads(h["tool_response"]) for h in hooks if h["hook_event_name"] == "PostToolUse"])
