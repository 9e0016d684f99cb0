#!/usr/bin/env python3
"""Drive the real Codex CLI against a scripted model and record what it emits.

    codex.py --unshare --codex BIN --out DIR [--scenario NAME]

Codex gets an empty environment, a throw-away home and a dummy key, and the rig
only runs where loopback is the sole network. Pass --unshare to get such a
namespace, or leave it out when the caller is already inside one.
Linux only; checked with Codex 0.145.0, 0.156.0 and 0.177.3.
"""

from __future__ import annotations

import argparse
import contextlib
import fcntl
import itertools
import json
import os
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]

CODE_MODE_MODEL = "gpt-6.3-astra"  # calls tools from JavaScript, through `exec`
DIRECT_MODEL = "gpt-5.5"  # calls tools as plain functions
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
MARKER = ".codex-rig"  # marks directories the rig may wipe
HOOK_EVENTS = (
    "SessionStart", "UserPromptSubmit", "PreModelRequest", "PostModelRequest",
    "PreToolUse", "PermissionRequest", "PostToolUse", "PreCompact", "PostCompact",
    "SubagentStart", "SubagentStop", "Stop", "Interrupt", "SessionEnd",
)  # fmt: skip


# --- Scenarios ---------------------------------------------------------------


@dataclass(frozen=True)
class Call:
    """A tool call. String arguments mean a free-form tool."""

    name: str
    args: Json | str
    namespace: str | None = None
    nestable: bool = True  # whether a code-mode model reaches it through `exec`


@dataclass(frozen=True)
class Say:
    """The final answer of a turn."""

    text: str


@dataclass(frozen=True)
class Search:
    """A search for deferred tools; code-mode models skip it."""

    query: str


@dataclass(frozen=True)
class WebSearch:
    """The final answer, preceded by a provider-side search unless in code mode."""

    query: str
    answer: str


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str


@dataclass(frozen=True)
class Stall:
    """Never answer, and send Codex a SIGINT."""


Step = Call | Say | Search | WebSearch | HttpError | Stall


@dataclass(frozen=True)
class Turn:
    """One `codex exec` run. Later turns resume the first one's session."""

    prompt: str
    steps: list[Step]
    exit_code: int = 0


@dataclass(frozen=True)
class Scenario:
    turns: list[Turn]
    model: str = CODE_MODE_MODEL
    subagent: list[Step] = field(default_factory=list)
    settings: Json = field(default_factory=dict)


def shell(cmd: str, **extra: Any) -> Call:
    return Call("exec_command", {"cmd": cmd, **extra})


def patch(body: str) -> Call:
    return Call("apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n")


def mcp(tool: str, **args: Any) -> Call:
    return Call(tool, args, "mcp__demo_tracker")


def full_session(model: str) -> Scenario:
    """Every kind of tool, then a skill and a sub-agent, then an API error."""
    plan = [
        {"step": "Inspect the project", "status": "in_progress"},
        {"step": "Add a changelog", "status": "pending"},
    ]
    tools: list[Step] = [
        Call("update_plan", {"plan": plan}),
        shell("echo hello"),
        shell("sh -c 'echo broken >&2; exit 3'"),
        shell("cd src && git status | head"),
        patch("*** Add File: CHANGELOG.md\n+# Changelog"),
        patch("*** Update File: missing.txt\n@@\n-old\n+new"),
        Search("demo-tracker issue"),
        mcp("get_issue", id=7),
        mcp("close_issue", id=404),
        WebSearch("keep a changelog format", "Added the changelog."),
    ]
    task = {"message": "Review the README.", "agent_type": "reviewer"}
    delegate: list[Step]
    if model == DIRECT_MODEL:
        delegate = [
            Search("spawn_agent wait_agent"),
            Call("spawn_agent", task, "multi_agent_v1"),
            Call("wait_agent", {"targets": ["$agent_id"], "timeout_ms": 20000}, "multi_agent_v1"),
        ]
    else:
        task |= {"task_name": "review_readme", "fork_turns": "none"}
        delegate = [
            Call("spawn_agent", task, "collaboration", nestable=False),
            Call("wait_agent", {"timeout_ms": 20000}, "collaboration", nestable=False),
        ]
    read_skill = shell("cat .agents/skills/style-guide/SKILL.md")
    return Scenario(
        model=model,
        turns=[
            Turn("Inspect the project and add a changelog.", tools),
            Turn(
                "Use $release-notes, then have a sub-agent review the README.",
                [read_skill, *delegate, Say("The review found nothing.")],
            ),
            Turn("Now publish it.", [HttpError(400, "Scripted failure.")], exit_code=1),
        ],
        subagent=[shell("wc -l README.md"), Say("The README is fine.")],
    )


SCENARIOS: dict[str, Scenario] = {
    "default": full_session(CODE_MODE_MODEL),
    "direct": full_session(DIRECT_MODEL),
    "minimal": Scenario([Turn("Say hello.", [shell("echo hello"), Say("Hello.")])]),
    "api-error": Scenario(
        [
            Turn("Retry once.", [HttpError(500, "Scripted outage."), Say("Recovered.")]),
            Turn("Give up.", [HttpError(400, "Scripted failure.")], exit_code=1),
        ]
    ),
    "large-prompt": Scenario(
        [
            Turn("Short prompt.", [Say("One.")]),
            Turn("a" * 70_000, [Say("Two.")]),
            Turn("b" * 70_000, [Say("Three.")]),
            Turn("Short again.", [Say("Four.")]),
        ]
    ),
    "long-command": Scenario(
        [
            Turn(
                "Run two slow commands and wait for the first.",
                [
                    shell("sleep 2; echo done", yield_time_ms=250),
                    Call("write_stdin", {"session_id": "$session_id", "yield_time_ms": 5000}),
                    shell("sleep 20", yield_time_ms=250),
                    Say("One is still running."),
                ],
            )
        ]
    ),
    "odd-tools": Scenario(
        [
            Turn(
                "Use the less common routes.",
                [
                    shell("pwd", workdir="src"),
                    shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a.txt\n+a\n*** End Patch\nEOF"),
                    Call("clock__curr_time", {}),
                    Say("Done."),
                ],
            )
        ]
    ),
    "approval": Scenario(
        [
            Turn(
                "Ask before running this.",
                [
                    shell("echo hello", sandbox_permissions="require_escalated", justification="May I?"),
                    Say("It was declined."),
                ],
            )
        ],
        settings={"approval_policy": "on-request"},
    ),
    "compact": Scenario(
        [Turn("Fill the context.", [shell("echo hello"), Say("Summary so far."), Say("Done.")])],
        settings={"model_auto_compact_token_limit": 10_000},
    ),
    "interrupt": Scenario([Turn("Think for a long time.", [Stall()], exit_code=1)]),
}


# --- Mock Responses API and OTLP sink ------------------------------------------


def append_line(path: Path, line: str) -> None:
    """Append one line; the lock keeps concurrent writers apart."""
    with path.open("a", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(line.rstrip("\n") + "\n")


def fill_ids(args: Json, request: Json) -> Json:
    """Replace "$agent_id" and "$session_id" with the latest ones a tool returned."""
    outputs = [item.get("output") for item in request["input"] if "output" in item]
    parts = [p for out in outputs for p in (out if isinstance(out, list) else [{"text": out}])]
    text = json.dumps(args)
    for part in reversed(parts):
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            for key, value in json.loads(part.get("text")).items():
                text = text.replace(f'"${key}"', json.dumps(value))
    filled: Json = json.loads(text)
    return filled


class Backend(ThreadingHTTPServer):
    """Plays a scenario at /v1/responses and stores whatever arrives at /otlp."""

    def __init__(self, scenario: Scenario, out: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.out = out
        self.code_mode = scenario.model != DIRECT_MODEL
        self.main_steps: list[Step] = []
        self.subagent_steps = list(scenario.subagent)
        self.codex: subprocess.Popen[bytes] | None = None
        self.responses = itertools.count(1)
        self.exports = itertools.count(1)

    def next_step(self, is_subagent: bool) -> Step:
        steps = self.subagent_steps if is_subagent else self.main_steps
        while steps:
            step = steps.pop(0)
            if not (self.code_mode and isinstance(step, Search)):
                return step
        return HttpError(400, "The script has no more steps.")

    def output_items(self, step: Step, request: Json, n: int) -> list[Json]:
        call = {"call_id": f"call_{n:04}", "status": "completed"}
        match step:
            case Say(text):
                content = [{"type": "output_text", "text": text}]
                return [{"type": "message", "id": f"msg_{n:04}", "role": "assistant", "content": content}]
            case WebSearch(query, answer):
                action = {"type": "search", "query": query}
                item = {"type": "web_search_call", "id": f"ws_{n:04}", "status": "completed", "action": action}
                said = self.output_items(Say(answer), request, n)
                return said if self.code_mode else [item, *said]
            case Search(query):
                return [{"type": "tool_search_call", "execution": "client", "arguments": {"query": query}, **call}]
            case Call(name, args, namespace, nestable):
                if isinstance(args, dict):
                    args = fill_ids(args, request)
                if self.code_mode and nestable:
                    function = f"{namespace}__{name}" if namespace else name
                    name, args = "exec", f"text(await tools.{function}({json.dumps(args)}));"
                if isinstance(args, str):
                    return [{"type": "custom_tool_call", "name": name, "input": args, **call}]
                if namespace:
                    call["namespace"] = namespace
                return [{"type": "function_call", "name": name, "arguments": json.dumps(args), **call}]
        raise ValueError(f"{step} has no output")


def token_usage(n: int) -> Json:
    """A context that grows with each response and is cached after the first."""
    prompt, output = 11_500 + 350 * n, 90 + 7 * n
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": 0 if n == 1 else (prompt - 350) // 128 * 128},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": 32},
        "total_tokens": prompt + output,
    }


class Handler(BaseHTTPRequestHandler):
    server: Backend

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def reply(self, status: int, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path.startswith("/otlp/"):
            self.store_export(body)
        elif self.path == "/v1/responses":
            self.answer(json.loads(body))
        else:
            self.send_error(404)  # such as Codex's turn-cost query

    def store_export(self, body: bytes) -> None:
        content_type = self.headers.get("Content-Type", "")
        is_json = "json" in content_type
        name = f"{next(self.server.exports):03}-{Path(self.path).name}.{'json' if is_json else 'pb'}"
        folder = self.server.out / "otlp"
        folder.mkdir(exist_ok=True)
        (folder / name).write_bytes(body)
        append_line(folder / "index.jsonl", json.dumps({"file": name, "headers": dict(self.headers)}))
        self.reply(200, content_type, b"{}" if is_json else b"")

    def answer(self, request: Json) -> None:
        append_line(self.server.out / "model-requests.jsonl", json.dumps(request))
        step = self.server.next_step("x-openai-subagent" in self.headers)
        if isinstance(step, HttpError):
            kind = "server_error" if step.status >= 500 else "invalid_request_error"
            error = {"error": {"type": kind, "message": step.message}}
            self.reply(step.status, "application/json", json.dumps(error).encode())
            return
        if isinstance(step, Stall):
            assert self.server.codex
            self.server.codex.send_signal(signal.SIGINT)
            self.rfile.read(1)  # returns when Codex hangs up
            return
        n = next(self.server.responses)
        response = {"id": f"resp_{n:04}"}
        events: list[Json] = [{"type": "response.created", "response": response}]
        for item in self.server.output_items(step, request, n):
            events.append({"type": "response.output_item.added", "item": item})
            events.append({"type": "response.output_item.done", "item": item})
        events.append({"type": "response.completed", "response": response | {"usage": token_usage(n)}})
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        self.reply(200, "text/event-stream", stream.encode())


# --- Programs that Codex starts --------------------------------------------------


def serve_mcp() -> None:
    """A stdio MCP server: `get-issue` succeeds, `close_issue` reports isError."""
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    tools = [
        {"name": name, "description": about, "inputSchema": schema}
        for name, about in (("get-issue", "Read an issue."), ("close_issue", "Close an issue."))
    ]
    for line in sys.stdin:
        message = json.loads(line)
        if "id" not in message:
            continue
        params = message.get("params") or {}
        reply: Json
        match message.get("method"):
            case "initialize":
                info = {"name": "demo-tracker", "version": "1.0.0"}
                version = params["protocolVersion"]
                reply = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
            case "tools/list":
                reply = {"result": {"tools": tools}}
            case "tools/call":
                failed = params["name"] == "close_issue"
                text = "No such issue." if failed else "Issue 7: add a changelog."
                reply = {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
            case _:
                reply = {"error": {"code": -32601, "message": "Unknown method."}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


def run_child_role(argv: list[str]) -> bool:
    """Act as the MCP server, the hook or the notify program, if asked to."""
    match argv:
        case ["_mcp"]:
            serve_mcp()
        case ["_hook", path]:
            append_line(Path(path), sys.stdin.read())
        case ["_notify", path, payload]:
            append_line(Path(path), payload)
        case _:
            return False
    return True


# --- Set-up ------------------------------------------------------------------------


def interface_flags(name: str, new: int | None = None) -> int:
    """Read an interface's flags, or set them."""
    request = 0x8913 if new is None else 0x8914  # SIOCGIFFLAGS, SIOCSIFFLAGS
    with socket.socket() as sock:
        answer = fcntl.ioctl(sock, request, struct.pack("16sH22x", name.encode(), new or 0))
    return int(struct.unpack("16sH22x", answer)[1])


def require_loopback_only() -> None:
    up = [name for _, name in socket.if_nameindex() if interface_flags(name) & 1]
    if set(up) - {"lo"}:
        sys.exit("codex.py: other networks are reachable; pass --unshare or use a loopback-only namespace")
    if not up:
        interface_flags("lo", interface_flags("lo") | 1)


def fresh_dir(path: Path) -> Path:
    """Create an empty directory, replacing only one that the rig made earlier."""
    if (path / MARKER).exists():
        shutil.rmtree(path)
    elif path.exists() and any(path.iterdir()):
        sys.exit(f"codex.py: {path} is not empty and was not made by this rig")
    path.mkdir(parents=True, exist_ok=True)
    (path / MARKER).touch()
    return path


def make_project(project: Path, env: dict[str, str]) -> None:
    files = {"README.md": "# Demo\n", "src/main.py": 'print("hello")\n'}
    for name, about in (("release-notes", "Write release notes."), ("style-guide", "Apply the house style.")):
        files[f".agents/skills/{name}/SKILL.md"] = f"---\nname: {name}\ndescription: {about}\n---\nKeep it short.\n"
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    git = ["git", "-c", "user.name=Demo", "-c", "user.email=demo@example.com"]
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *command], cwd=project, env=env, check=True)


def toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {toml_value(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def mock_settings(scenario: Scenario, url: str, myself: list[str]) -> Json:
    """What every run needs, as dotted config.toml keys."""
    return {
        "model": scenario.model,
        "model_provider": "mock",
        "model_providers.mock": {
            "name": "mock",
            "base_url": f"{url}/v1",
            "env_key": "OPENAI_API_KEY",
            "request_max_retries": 1,
            "stream_max_retries": 0,
        },
        "approval_policy": "never",
        "check_for_update_on_startup": False,
        "analytics.enabled": False,
        "feedback.enabled": False,
        "features.plugins": False,  # would try to sync a marketplace
        "tools.update_plan.enabled": True,
        "agents.reviewer.description": "Reviews documents.",
        "mcp_servers.demo-tracker": {
            "command": myself[0],
            "args": [*myself[1:], "_mcp"],
            "required": True,
            "default_tools_approval_mode": "approve",
        },
        **scenario.settings,
    }


def otel_settings(endpoint: str, protocol: str) -> Json:
    keys = {"exporter": "logs", "trace_exporter": "traces", "metrics_exporter": "metrics"}
    return {
        f"otel.{key}": {"otlp-http": {"endpoint": f"{endpoint.rstrip('/')}/v1/{name}", "protocol": protocol}}
        for key, name in keys.items()
    }


def hooks_file(command: str) -> str:
    # Three seconds is the most that SessionEnd and Interrupt accept.
    group = [{"hooks": [{"type": "command", "command": command, "timeout": 3}]}]
    return json.dumps({"hooks": dict.fromkeys(HOOK_EVENTS, group)}, indent=2)


def configure(args: argparse.Namespace, backend: Backend, scratch: Path, codex_home: Path) -> list[str]:
    """Write the configuration and return the flags that go with it."""
    # Children run from a copy, so that the checkout's path stays out of captures.
    myself = [sys.executable, "-I", str(shutil.copy(__file__, scratch / "rig.py"))]
    settings = mock_settings(SCENARIOS[args.scenario], backend.url, myself)
    settings["sandbox_mode"] = args.sandbox
    if args.otlp_endpoint or not args.home:
        settings |= otel_settings(args.otlp_endpoint or f"{backend.url}/otlp", args.otlp_protocol)
    if args.notify_command or not args.home:
        settings["notify"] = args.notify_command or [*myself, "_notify", str(args.out / "notify.jsonl")]
    lines = [f"{key}={toml_value(value)}" for key, value in settings.items()]
    if args.home:  # the caller's files stay as they are
        overrides = lines + args.config
    else:
        overrides = args.config
        codex_home.mkdir()
        (codex_home / "config.toml").write_text("\n".join(lines) + "\n")
        recorder = shlex.join([*myself, "_hook", str(args.out / "hooks.jsonl")])
        (codex_home / "hooks.json").write_text(hooks_file(args.hook_command or recorder))
    flags = [part for override in overrides for part in ("-c", override)]
    return flags if args.enforce_hook_trust else [*flags, "--dangerously-bypass-hook-trust"]


# --- Running -------------------------------------------------------------------------


@contextlib.contextmanager
def serving(backend: Backend) -> Iterator[Backend]:
    threading.Thread(target=backend.serve_forever, daemon=True).start()
    with backend:
        try:
            yield backend
        finally:
            backend.shutdown()


def run_turn(argv: list[str], turn: Turn, log: Path, backend: Backend, cwd: Path, env: dict[str, str]) -> Json:
    backend.main_steps = list(turn.steps)
    started = time.monotonic()
    with log.with_suffix(".jsonl").open("wb") as stdout, log.with_suffix(".stderr").open("wb") as stderr:
        codex = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, start_new_session=True
        )
        backend.codex = codex
        try:
            codex.communicate(turn.prompt.encode(), timeout=90)
        except subprocess.TimeoutExpired:
            pass  # reported through the exit code
        finally:
            if codex.poll() is None:
                os.killpg(codex.pid, signal.SIGKILL)  # the npm launcher has a child
                codex.wait()
    # No scripted command exits 1, so that means Codex's sandbox could not start.
    items = [event["item"] for event in read_events(log) if "item" in event]
    broken = [item["aggregated_output"] for item in items if item.get("exit_code") == 1]
    return {
        "ok": codex.returncode == turn.exit_code and not backend.main_steps and not broken,
        "exit_code": codex.returncode,
        "shell_errors": broken,
        "unplayed_steps": len(backend.main_steps),
        "seconds": round(time.monotonic() - started, 2),
    }


def read_events(log: Path) -> list[Json]:
    return [json.loads(line) for line in log.with_suffix(".jsonl").read_text().splitlines()]


def thread_id(log: Path) -> str:
    return next((e["thread_id"] for e in read_events(log) if e["type"] == "thread.started"), "")


def run(args: argparse.Namespace) -> int:
    scenario = SCENARIOS[args.scenario]
    out, project = fresh_dir(args.out), fresh_dir(args.project)
    # Codex will not install its sandbox helpers in a home under /tmp.
    scratch = fresh_dir(Path("/var/tmp") / f"{project.name}-home")
    home = args.home or scratch
    codex_home = home / ".codex"
    node = shutil.which("node")  # for the npm launcher
    path = f"{SYSTEM_PATH}:{Path(node).parent}" if node else SYSTEM_PATH
    env = {"HOME": str(home), "CODEX_HOME": str(codex_home), "PATH": path, "OPENAI_API_KEY": "dummy"}
    make_project(project, env | {"HOME": str(scratch)})
    env |= dict(pair.split("=", 1) for pair in args.env)

    session, turns = "", []
    earlier = set(codex_home.glob("sessions/**/*.jsonl"))
    with serving(Backend(scenario, out)) as backend:
        flags = configure(args, backend, scratch, codex_home)
        for number, turn in enumerate(scenario.turns, 1):
            log = out / f"turn-{number}"
            argv = [args.codex, "exec", *(["resume", session] if session else []), "--json", *flags, "-"]
            turns.append(run_turn(argv, turn, log, backend, project, env))
            session = session or thread_id(log)
            time.sleep(0.3)  # Codex does not wait for the notify program
            if not turns[-1]["ok"]:
                break
    (out / "rollout").mkdir()
    for rollout in set(codex_home.glob("sessions/**/*.jsonl")) - earlier:
        shutil.copy(rollout, out / "rollout")
    ok = all(turn["ok"] for turn in turns) and not backend.subagent_steps
    summary = json.dumps({"scenario": args.scenario, "ok": ok, "session_id": session, "turns": turns})
    (out / "summary.json").write_text(summary + "\n")
    print(summary)
    return 0 if ok else 1


def parse_args(argv: list[str]) -> argparse.Namespace:
    def absolute(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add = parser.add_argument
    add("--codex", default=os.environ.get("CODEX_BIN", "codex"), metavar="BIN", help="default: $CODEX_BIN, then PATH")
    add("--out", type=absolute, required=True, metavar="DIR", help="where captures go")
    add("--scenario", choices=SCENARIOS, default="default")
    add("--notify-command", type=json.loads, metavar="JSON_ARGV", help="run this instead of the notify recorder")
    add("--hook-command", metavar="CMD", help="run this instead of the hook recorder")
    add("--home", type=absolute, metavar="DIR", help="a throw-away HOME whose .codex is already configured")
    add("--otlp-endpoint", metavar="URL", help="export to this base URL instead of recording")
    add("--otlp-protocol", choices=("json", "binary"), default="json")
    add("--enforce-hook-trust", action="store_true", help="run only hooks that the home already trusts")
    add("--sandbox", choices=("read-only", "workspace-write", "danger-full-access"), default="workspace-write")
    add("--project", type=absolute, default=Path("/tmp/demo-codex"), metavar="DIR", help="name one per parallel run")
    add("--config", action="append", default=[], metavar="KEY=TOML", help="an extra Codex setting")
    add("--env", action="append", default=[], metavar="NAME=VALUE", help="an extra environment variable")
    add("--unshare", action="store_true", help="run in a new loopback-only namespace")
    add("--hostname", help=argparse.SUPPRESS)  # set by --unshare
    args = parser.parse_args(argv)
    if args.home and args.hook_command:
        parser.error("--home brings its own hooks; drop --hook-command")
    if args.home and not (args.home / ".codex").is_dir():
        parser.error(f"{args.home} has no .codex directory")
    if not (codex := shutil.which(args.codex)):
        parser.error(f"cannot find {args.codex}")
    args.codex = os.path.abspath(codex)
    return args


def main(argv: list[str]) -> int:
    if run_child_role(argv):
        return 0
    args = parse_args(argv)
    if args.unshare:
        user = [] if os.geteuid() == 0 else ["--map-root-user"]
        rest = [arg for arg in argv if arg != "--unshare"]
        inner = [sys.executable, __file__, *rest, "--hostname", "demo-host"]
        os.execvp("unshare", ["unshare", *user, "--net", "--uts", *inner])
    require_loopback_only()
    if args.hostname:
        socket.sethostname(args.hostname)
    return run(args)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
