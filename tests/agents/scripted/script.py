"""What a scripted model says, with how each of its calls must end."""

from dataclasses import dataclass, field

MCP_SERVER = "demo_issue-tracker"
# A conversation that opens with this is a subagent's.
SUBTASK = "Count the lines of the README."
# The driver puts the project's path in its place.
PROJECT = "{project}"


@dataclass(frozen=True)
class Call:
    name: str
    # A string is sent as it is, so it need not be JSON.
    arguments: dict | str
    # This must occur in the result that the agent sends back, which shows that the outcome is true.
    proof: str
    outcome: str = "ok"
    # More fields that its closing record must have.
    fields: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Turn:
    """One run of the agent. A later one resumes the session."""

    prompt: str
    # Each is a list of parallel calls, a final answer, or an HTTP error's status.
    steps: list
    outcome: str = "ok"


@dataclass(frozen=True)
class Scenario:
    turns: list
    subagent: list = field(default_factory=list)
    # These replace the agent's usual flags, and add to its settings and to its home's files.
    flags: list | None = None
    settings: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)


def failing(name, arguments, proof, error_type, **fields):
    return Call(name, arguments, proof, "error", {"error_type": error_type, **fields})


def mcp_calls(name_of):
    """A result, a result that is an error, and an error of the protocol."""

    def call(tool, proof, outcome):
        fields = {"tool_type": "mcp", "mcp_server": MCP_SERVER, "mcp_tool": tool}
        return [Call(name_of(tool), {"id": 7}, proof, outcome, fields)]

    return [
        call("get-issue", "Issue 7", "ok"),
        call("close_issue", "No such issue", "error"),
        call("crash", "Tracker is down", "error"),
        "Done.",
    ]
