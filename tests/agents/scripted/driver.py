"""Runs a real agent through a scenario, with an empty environment and a throw-away home."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

from .model import Model

SKILL = "---\nname: release-notes\ndescription: Write release notes.\n---\nKeep it short.\n"
TRACKER = [sys.executable, "-I", str(Path(__file__).with_name("tracker.py"))]
PATIENCE_SECONDS = 180


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


class Run:
    """`agent` is one of this package's modules. It says how to set the agent up and how to start it."""

    def __init__(self, agent, scenario, home):
        self.agent, self.scenario, self.home, self.project = agent, scenario, home, home / "shop"
        self.model = Model(agent.API, self.project, scenario.subagent)
        tools = {str(Path(shutil.which(name)).parent) for name in ("node", "rg")}
        self.environment = {"HOME": str(home), "PATH": ":".join([*tools, "/usr/bin", "/bin"])}
        self.outputs = []
        write(self.project / "README.md", "# Demo\n")
        write(self.project / ".agents/skills/release-notes/SKILL.md", SKILL)
        subprocess.run(["git", "init", "--quiet"], cwd=self.project, env=self.environment, check=True)
        for name, content in scenario.files.items():
            write(home / name, content)
        agent.configure(self)

    def play(self):
        """Fails unless the agent plays the whole script, and every call ends as the script says."""
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        try:
            for number, turn in enumerate(self.scenario.turns):
                self.model.steps["main"] = list(turn.steps)
                self.run_agent(self.agent.command(self.scenario, turn.prompt, is_resumed=number > 0))
                assert not self.model.steps["main"], f"{turn.prompt} stopped early: {self.outputs[-1]}"
        finally:
            self.model.shutdown()
            self.model.server_close()
        assert not self.model.steps["subagent"], "the subagent stopped early"
        for call in self.model.calls:
            assert call.script.proof in (call.result or ""), call

    def run_agent(self, command):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        agent = subprocess.Popen(command, cwd=self.project, env=self.environment, start_new_session=True, **options)
        try:
            stdout, stderr = agent.communicate(timeout=PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(agent.pid, signal.SIGKILL)
            raise
        self.outputs.append(subprocess.CompletedProcess(command, agent.returncode, stdout, stderr))
