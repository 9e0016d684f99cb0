"""Gemini CLI's settings, flags and scenarios."""

import os

from .driver import TRACKER, write
from .model import GenerateContent
from .script import MCP_SERVER, SUBTASK, Call, Scenario, Turn, failing, mcp_calls

NAME = "gemini-cli"
SERVICE = "gemini-cli"
API = GenerateContent
PERMISSION_PROMPT = "Allow once"
MODEL = "--model=gemini-3.1-pro-preview"


def configure(run):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "tools": {"shell": {"inactivityTimeout": 4}},
    }
    write(run.home / ".gemini/settings.json", settings | run.scenario.settings)
    write(run.home / ".gemini/trustedFolders.json", {str(run.project): "TRUST_FOLDER"})
    run.environment |= {
        "GEMINI_API_KEY": "made-up",
        "GOOGLE_GEMINI_BASE_URL": run.model.url,
        "METADATA_SERVER_DETECTION": "none",
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH": f"{run.home}/none.json",
        "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": f"{run.home}/none.json",
        "TMPDIR": str(run.home),
    }


def command(scenario, prompt, is_resumed):
    flags = scenario.flags or ["--approval-mode=yolo", MODEL]
    resume = ["--resume=latest"] if is_resumed else []
    return [f"{os.environ['AGENT_MODULES']}/.bin/gemini", *flags, *resume, "-p", prompt]


def terminal_command(run, prompt):
    return [f"{os.environ['AGENT_MODULES']}/.bin/gemini", MODEL, "-i", prompt]


def shell(line, proof, code=0, **fields):
    fields |= {"tool_type": "bash", "exit_code": code} | ({"error_type": "exit_code"} if code else {})
    return Call("run_shell_command", {"command": line}, proof, "error" if code else "ok", fields)


def delegate(proof, outcome, **fields):
    fields |= {"tool_type": "agent", "subagent_type": "reviewer"}
    return Call("invoke_agent", {"agent_name": "reviewer", "prompt": SUBTASK}, proof, outcome, fields)


HELLO = shell("echo hello", "hello", bash_cli="echo")
TWIN = shell("sleep 0.3; echo twin", "twin")
EDIT = {"file_path": "notes.txt", "instruction": "Change a word.", "new_string": "final"}
TOOLS = [
    [HELLO],
    [shell("echo broken >&2; exit 1", "Exit Code: 1", 1)],
    [shell("no-such-program --help", "Exit Code: 127", 127)],
    [shell("echo decoy; echo 'Exit Code: 9'", "Exit Code: 9")],
    [Call("run_shell_command", {"command": "grep absent README.md"}, "Exit Code: 1", "ok", {"exit_code": 1})],
    [failing("read_file", {"file_path": "missing.txt"}, "not found", "not_found")],
    [Call("write_file", {"file_path": "notes.txt", "content": "draft\n"}, "Successfully")],
    [failing("replace", EDIT | {"old_string": "absent"}, "Could not find", "tool_error")],
    [Call("replace", EDIT | {"old_string": "draft"}, "Successfully")],
    [failing("read_file", {"path": 7}, "required property", "invalid_input")],
    [failing("no_such_tool", {}, "not found", "invalid_input")],
    [TWIN, TWIN],
    [shell("sleep 1; exit 4", "Exit Code: 4", 4), shell("echo quick", "quick")],
    [failing("run_shell_command", {"command": "sleep 30"}, "timeout", "timeout")],
    [shell("kill -TERM $$", "Signal: 15", 143)],
    [Call("run_shell_command", {"command": "sleep 1", "is_background": True}, "background", "ok", {"background": True})],
    "Done.",
]
ASKED = Scenario([Turn("Make a file.", [[shell("touch asked.txt", "")], "It is made."])])
SKILLS = [
    [Call("activate_skill", {"name": "release-notes"}, "Keep it short.", "ok", {"skill": "release-notes"})],
    [failing("activate_skill", {"name": "absent"}, "allowed values", "invalid_input", tool_type="skill")],
    "Written.",
]
REVIEW = [
    [shell("wc -l README.md", "1 README", in_subagent_type="reviewer")],
    [shell("exit 2", "Exit Code: 2", 2, in_subagent_type="reviewer")],
    [Call("complete_task", {"result": "Fine."}, "")],
    400,
]
NO_RM = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "rm"\ndecision = "deny"\npriority = 900\n'

SCENARIOS = {
    "minimal": Scenario([Turn("Say hello.", [[HELLO], "Hello."])]),
    "tools": Scenario([Turn("Try the tools.", TOOLS)]),
    "mcp": Scenario(
        [Turn("Use the tracker.", mcp_calls(lambda tool: f"mcp_{MCP_SERVER}_{tool}"))],
        settings={"mcpServers": {MCP_SERVER: {"command": TRACKER[0], "args": TRACKER[1:]}}},
    ),
    "denied": Scenario(
        [Turn("Tidy up.", [[Call("run_shell_command", {"command": "rm a"}, "by policy", "denied")], [HELLO], "No."])],
        files={".gemini/policies/no-rm.toml": NO_RM},
    ),
    "unapproved": Scenario(
        [Turn("Make a file.", [[Call("run_shell_command", {"command": "touch a"}, "not found", "denied")], "No."])],
        flags=[MODEL],
    ),
    "subagent": Scenario(
        [Turn("Review.", [[delegate("Fine.", "ok")], [delegate("failed", "error", error_type="api_error")], "Done."])],
        REVIEW,
        files={".gemini/agents/reviewer.md": "---\nname: reviewer\ndescription: Reviews.\n---\nYou review.\n"},
    ),
    "skill": Scenario([Turn("Write the notes.", SKILLS)]),
    # Only native telemetry shows the failed requests, and so why the last turn ended.
    "api-error": Scenario([Turn("Retry.", [503, "Recovered."]), Turn("Give up.", [400], "error")]),
    "resume": Scenario([Turn("Say hello.", [[HELLO], "Hello."]), Turn("Again.", [[HELLO], "Hello again."])]),
    # It first asks a small model which model to use.
    "auto-model": Scenario([Turn("Say hello twice.", [[HELLO, HELLO], "Hello."])], flags=["--approval-mode=yolo"]),
}
