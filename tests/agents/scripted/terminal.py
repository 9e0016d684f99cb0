"""Runs a real agent in a terminal, where it can ask for permission."""

import shlex
import subprocess
import threading
import time

from .driver import PATIENCE_SECONDS


class Terminal:
    """A tmux server of its own, in which an agent runs against a mock model."""

    def __init__(self, command, model, environment, project):
        self.command, self.model, self.project = command, model, project
        self.environment = environment | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}

    @classmethod
    def of(cls, run):
        """The agent is given the first prompt of the run's scenario."""
        turn = run.scenario.turns[0]
        run.model.steps["main"] = list(turn.steps)
        return cls(run.agent.terminal_command(run, turn.prompt), run.model, run.environment, run.project)

    def __enter__(self):
        threading.Thread(target=self.model.serve_forever, daemon=True).start()
        self.tmux("new-session", "-d", "-x", "120", "-y", "50", shlex.join(map(str, self.command)))
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
        self.model.shutdown()
        self.model.server_close()

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-S", f"{self.environment['HOME']}/tmux", *arguments]
        done = subprocess.run(command, env=self.environment, cwd=self.project, capture_output=True, text=True, check=True)
        return done.stdout

    def wait_for(self, text):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in (screen := self.tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, f"{text!r} never appeared:\n{screen}"
            time.sleep(0.2)

    def press(self, key):
        self.tmux("send-keys", key)
