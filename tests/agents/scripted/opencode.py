"""OpenCode's settings, flags and scenarios."""

import os
from pathlib import Path

from .driver import TRACKER, write
from .model import ChatCompletions
from .script import MCP_SERVER, PROJECT, SUBTASK, Call, Scenario, Turn, failing, mcp_calls

NAME = "opencode"
SERVICE = "opencode"
API = ChatCompletions
PERMISSION_PROMPT = "Permission required"


def configure(run):
    model = {"cost": {"input": 2, "output": 10, "cache_read": 0.5}, "limit": {"context": 200_000, "output": 8000}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{run.model.url}/v1", "apiKey": "made-up-provider-key"},
        "models": {"demo-model": model},
    }
    settings = {"model": "mock/demo-model", "provider": {"mock": provider}, "enabled_providers": ["mock"]}
    write(run.home / ".config/opencode/opencode.json", settings | {"share": "disabled"} | run.scenario.settings)
    run.environment |= {
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        # With a plugin it waits for an npm install, which the model's 404 ends at once.
        "npm_config_registry": f"{run.model.url}/npm",
    }


def program():
    return min(Path(os.environ["AGENT_MODULES"]).glob("opencode-linux-*/bin/opencode"))


def command(scenario, prompt, is_resumed):
    resume = ["--continue"] if is_resumed else []
    # An argument with a space in it would reach the model in quotes.
    return [program(), "run", *resume, *prompt.split()]


def terminal_command(run, prompt):
    return [program(), "--prompt", prompt]


def bash(line, proof, outcome="ok", **fields):
    return Call("bash", {"command": line, "description": "Run it"}, proof, outcome, {"tool_type": "bash", **fields})


HELLO = bash("echo hello", "hello", exit_code=0, bash_cli="echo")
TWIN = bash("sleep 0.3; echo twin", "twin")
NOTES = f"{PROJECT}/notes.txt"
MISSING = {"filePath": f"{PROJECT}/missing.txt"}
TOOLS = [
    [HELLO],
    [bash("echo broken >&2; false", "broken", "error", error_type="exit_code", exit_code=1)],
    [bash("grep absent README.md", "no output", exit_code=1)],
    [failing("read", MISSING, "not found", "not_found")],
    [Call("write", {"filePath": NOTES, "content": "one\n"}, "Wrote")],
    [failing("edit", {"filePath": NOTES, "oldString": "two", "newString": "2"}, "Could not find", "tool_error")],
    [failing("read", {"wrong": 1}, "invalid arguments", "invalid_input")],
    [failing("bash", '{"command": ', "invalid", "invalid_input")],
    [failing("no_such_tool", {}, "invalid", "invalid_input")],
    [TWIN, TWIN],
    [failing("bash", {"command": "sleep 9", "timeout": 300}, "timeout", "timeout")],
    "Done.",
]
ASKED = Scenario(
    [Turn("Make a file.", [[bash("touch asked.txt", "")], "It is made."])], settings={"permission": {"bash": "ask"}}
)
# With nobody to ask, it rejects the last call, and that ends the turn.
DENIALS = [[bash("touch by-rule.txt", "rule", "denied")], [HELLO], [bash("mkdir unasked", "", "denied")]]
SKILLS = [
    [Call("skill", {"name": "release-notes"}, "Keep it short", "ok", {"skill": "release-notes"})],
    [failing("skill", {"name": "absent"}, "not found", "not_found", tool_type="skill")],
    "Done.",
]
TASK = {"subagent_type": "general", "description": "Count", "prompt": SUBTASK}
COUNT = [
    [bash("wc -l README.md", "1 README.md", in_subagent_type="general")],
    [failing("read", MISSING, "not found", "not_found", in_subagent_type="general")],
    "One line.",
]
# It does what Escape does in the terminal, while the first call runs.
ABORTER = """\
export const Aborter = async ({ client }) => ({
  "shell.env": async ({ sessionID }) => void setTimeout(() => client.session.abort({ path: { id: sessionID } }), 1000),
})
"""

SCENARIOS = {
    "minimal": Scenario([Turn("Say hello.", [[HELLO], "Hello."])]),
    "tools": Scenario([Turn("Try the tools.", TOOLS)]),
    "mcp": Scenario(
        [Turn("Use the tracker.", mcp_calls(lambda tool: f"{MCP_SERVER}_{tool}"))],
        settings={"mcp": {MCP_SERVER: {"type": "local", "command": TRACKER}}},
    ),
    "denial": Scenario(
        [Turn("Try it.", DENIALS, "interrupted")],
        settings={"permission": {"bash": {"*": "allow", "touch *": "deny", "mkdir *": "ask"}}},
    ),
    "subagent": Scenario(
        [Turn("Delegate.", [[Call("task", TASK, "One line.", "ok", {"subagent_type": "general"})], "Done."])], COUNT
    ),
    "skill": Scenario([Turn("Write the notes.", SKILLS)]),
    "api-error": Scenario([Turn("Retry.", [500, 429, "Recovered."]), Turn("Give up.", [400], "error")]),
    "interrupt": Scenario(
        [Turn("Wait.", [[bash("sleep 9", "", "interrupted")]], "interrupted")],
        files={".config/opencode/plugins/aborter.js": ABORTER},
    ),
    "resume": Scenario([Turn("Say hello.", [[HELLO], "Hello."]), Turn("Again.", [[HELLO], "Hello again."])]),
}
