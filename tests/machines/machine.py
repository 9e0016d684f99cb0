"""A throw-away home on a disk of its own. tests/machines/run makes the namespaces that this needs."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

USER = 4321


def call(number, **more):
    command = {"command": f"git log -{number}"}
    ids = {"session_id": f"s{number // 50}", "tool_use_id": f"c{number}"}
    return {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_input": command, **ids, **more}


class Machine(unittest.TestCase):
    def setUp(self):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        self.root = Path(tempfile.mkdtemp())
        self.root.chmod(0o755)
        self.addCleanup(shutil.rmtree, self.root)
        # Another user may not be able to reach the build folder.
        self.program = shutil.copy(os.environ["HOOKTEL"], self.root / "hooktel")
        self.home = self.root / "home"
        self.home.mkdir()
        self.state = self.home / "hooktel/state"

    def mount_disk(self, size, owner=0):
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", f"size={size},uid={owner},gid={owner}", "tmpfs", self.home], check=True
        )
        self.addCleanup(subprocess.run, ["umount", "--lazy", self.home], check=True)
        self.addCleanup(self.hooktel, "stop")

    def configure(self, text):
        (self.home / "hooktel").mkdir(exist_ok=True)
        (self.home / "hooktel/config.toml").write_text(text)

    def hooktel(self, *arguments, stdin="", user=0, wrapper=()):
        environment = {"HOME": str(self.home), "HOOKTEL_HOME": f"{self.home}/hooktel", "PATH": "/usr/bin:/bin"}
        command = [*wrapper, self.program, *arguments]
        identity = {"user": user, "group": user, "extra_groups": []}
        streams = {"input": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(command, env=environment, cwd=self.home, timeout=120, check=False, **identity, **streams)

    def succeed(self, *arguments, **options):
        ran = self.hooktel(*arguments, **options)
        self.assertEqual(ran.returncode, 0, ran.stdout)
        return ran.stdout

    def hook(self, payload, **options):
        self.assertEqual(self.succeed("hook", stdin=json.dumps(payload), **options), "")

    def status(self, **options):
        return json.loads(self.hooktel("status", "--json", **options).stdout)

    def events(self, **options):
        return [json.loads(line) for line in self.succeed("events", "--json", **options).splitlines()]

    def eventually(self, what, holds):
        deadline = time.monotonic() + 60
        while not holds():
            self.assertLess(time.monotonic(), deadline, f"never happened: {what}")
            time.sleep(0.05)
