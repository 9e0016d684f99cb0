"""Runs a real agent in a terminal, where it can ask for permission."""

import shlex
import subprocess
import threading
import time

from .driver import PATIENCE_SECONDS


class Terminal:
    """A tmux server of its own, in which the agent is given the first prompt of the run's scenario."""

    def __init__(self, run):
        self.run = run

    def __enter__(self):
        turn = self.run.scenario.turns[0]
        self.run.model.steps["main"] = list(turn.steps)
        threading.Thread(target=self.run.model.serve_forever, daemon=True).start()
        command = self.run.agent.terminal_command(self.run, turn.prompt)
        self.tmux("new-session", "-d", "-x", "120", "-y", "50", shlex.join(map(str, command)))
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")
        self.run.model.shutdown()
        self.run.model.server_close()

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-S", self.run.home / "tmux", *arguments]
        environment = self.run.environment | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        done = subprocess.run(command, env=environment, cwd=self.run.project, capture_output=True, text=True, check=True)
        return done.stdout

    def wait_for(self, text):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while text not in (screen := self.tmux("capture-pane", "-p")):
            assert time.monotonic() < deadline, f"{text!r} never appeared:\n{screen}"
            time.sleep(0.2)

    def press(self, key):
        self.tmux("send-keys", key)
