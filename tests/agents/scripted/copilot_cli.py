"""Copilot CLI's settings, flags and scenarios."""

import os

from .driver import TRACKER, write
from .model import ChatCompletions
from .script import MCP_SERVER, PROJECT, SUBTASK, Call, Scenario, Turn, failing, mcp_calls

NAME = "copilot-cli"
SERVICE = "github-copilot"
API = ChatCompletions
PERMISSION_PROMPT = "don't ask again"


def configure(run):
    run.environment |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_BASE_URL": f"{run.model.url}/v1",
        "COPILOT_PROVIDER_API_KEY": "made-up",
        "COPILOT_MODEL": "glm-4.6",
    }


def command(scenario, prompt, is_resumed):
    # It refuses to take both of these last flags.
    flags = scenario.flags or ["--allow-all-tools", "--continue" if is_resumed else "--trust-folder"]
    return [f"{os.environ['AGENT_MODULES']}/.bin/copilot", "-p", prompt, *flags]


def terminal_command(run, prompt):
    write(run.home / ".copilot/config.json", {"trustedFolders": [str(run.project)]})
    return [f"{os.environ['AGENT_MODULES']}/.bin/copilot", "-i", prompt]


def bash(line, proof, outcome="ok", **fields):
    return Call("bash", {"command": line, "description": "Run it"}, proof, outcome, {"tool_type": "bash", **fields})


def task(kind):
    arguments = {"agent_type": kind, "name": "counter", "description": "Count", "prompt": SUBTASK, "mode": "sync"}
    return Call("task", arguments, "One line.", "ok", {"tool_type": "agent", "subagent_type": kind})


def count(kind):
    missing = failing("view", {"path": f"{PROJECT}/missing.txt"}, "not exist", "not_found", in_subagent_type=kind)
    return [[bash("wc -l README.md", "1 README.md", in_subagent_type=kind)], [missing], "One line."]


HELLO = bash("echo hello", "hello", exit_code=0, bash_cli="echo")
TWIN = bash("sleep 0.3; echo twin", "twin")
NOTES = f"{PROJECT}/notes.txt"
TOOLS = [
    [HELLO],
    [bash("echo broken >&2; false", "exit code 1", "error", error_type="exit_code", exit_code=1)],
    [bash("grep absent README.md", "exit code 1", exit_code=1)],
    [failing("view", {"path": f"{PROJECT}/missing.txt"}, "not exist", "not_found")],
    [Call("create", {"path": NOTES, "file_text": "one\n"}, "Created")],
    [failing("edit", {"path": NOTES, "old_str": "two", "new_str": "2"}, "No match", "tool_error")],
    [failing("view", {"wrong": 1}, "path", "invalid_input")],
    [failing("bash", '{"command": ', "JSON", "invalid_input")],
    [failing("no_such_tool", {}, "not exist", "invalid_input")],
    [TWIN, TWIN],
    "Done.",
]
ASKED = Scenario([Turn("Make a file.", [[bash("touch asked.txt", "")], "It is made."])])
DENIALS = [
    [bash("touch by-rule.txt", "denied", "denied")],
    [Call("create", {"path": NOTES, "file_text": "x"}, "denied", "denied")],
    [HELLO],
    "Two were refused.",
]
SKILLS = [
    [Call("skill", {"skill": "release-notes"}, "release-notes", "ok", {"skill": "release-notes"})],
    [failing("skill", {"skill": "absent"}, "not found", "not_found", tool_type="skill")],
    "Done.",
]
LAUNCH = {"command": "sleep 2; exit 4", "description": "Run it", "mode": "async", "shellId": "job"}
BACKGROUND = [
    [Call("bash", LAUNCH, "background", "ok", {"background": True})],
    [Call("read_bash", {"shellId": "job", "delay": 20}, "exit code 4")],
    "The job failed.",
]
SERVER = {"type": "local", "command": TRACKER[0], "args": TRACKER[1:], "tools": ["*"]}

SCENARIOS = {
    "minimal": Scenario([Turn("Say hello.", [[HELLO], "Hello."])]),
    "tools": Scenario([Turn("Try the tools.", TOOLS)]),
    "mcp": Scenario(
        [Turn("Use the tracker.", mcp_calls(lambda tool: f"{MCP_SERVER}-{tool}"))],
        files={".copilot/mcp-config.json": {"mcpServers": {MCP_SERVER: SERVER}}},
    ),
    "denial": Scenario([Turn("Try it.", DENIALS)], flags=["--deny-tool=shell(touch)", "--allow-tool=shell(echo)"]),
    "subagent": Scenario(
        [Turn("Delegate.", [[task("explore")], [task("general-purpose")], "Done."])],
        count("explore") + count("general-purpose"),
    ),
    "skill": Scenario([Turn("Write the notes.", SKILLS)]),
    "api-error": Scenario([Turn("Retry.", [500, 429, "Recovered."]), Turn("Give up.", [400], "error")]),
    "resume": Scenario([Turn("Say hello.", [[HELLO], "Hello."]), Turn("Again.", [[HELLO], "Hello again."])]),
    "background": Scenario([Turn("Start a job and wait for it.", BACKGROUND)]),
}
