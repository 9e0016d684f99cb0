import json
import os
import time

from machine import USER, Machine, call

# Runs a command with an empty folder in place of the first argument, as a container would see it.
HIDING = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"')


class RootAndUser(Machine):
    def setUp(self):
        super().setUp()
        self.mount_disk("64m", owner=USER)

    def stored_calls(self):
        return [record["tool_use_id"] for record in self.events(user=USER) if "tool_use_id" in record]

    def test_the_users_daemon_stores_what_root_hands_over(self):
        self.succeed("flush", user=USER)
        self.hook(call(1))
        self.assertEqual(self.stored_calls(), ["c1"])

    def test_a_home_that_root_uses_first_stays_the_users(self):
        self.succeed("init", "--agent", "claude-code", user=USER)
        self.hook(call(1, tool_response="x" * 50_000))
        self.eventually("root's daemon stores it", lambda: self.status()["records"]["kept"] == 1)
        self.hook(call(2), user=USER)
        self.succeed("doctor", user=USER)
        self.assertEqual([path for path in self.home.rglob("*") if path.lstat().st_uid != USER], [])
        self.succeed("stop", user=USER)
        self.hook(call(3), user=USER)
        self.assertEqual(self.stored_calls(), ["c1", "c2", "c3"])

    def test_root_makes_a_new_home_for_the_folders_owner(self):
        self.hook(call(1))
        self.assertEqual(self.stored_calls(), ["c1"])

    def test_a_payload_that_the_daemon_may_not_read_waits_and_is_named(self):
        self.hook(call(1), user=USER)
        payload = self.state / f"spool/{time.time_ns():016x}{0:016x}"
        payload.touch(mode=0o600)
        payload.write_text('{"format":1,"agent":""}\n' + json.dumps(call(2)))
        self.assertIn("may not read 1 of the files", self.hooktel("flush", user=USER).stdout)
        doctor = self.hooktel("doctor", user=USER)
        self.assertEqual(doctor.returncode, 1)
        self.assertIn(f"{payload} belongs to root", doctor.stdout)
        os.chown(payload, USER, USER)
        self.assertEqual(self.stored_calls(), ["c1", "c2"])

    def test_doctor_names_a_store_that_root_has_taken(self):
        self.succeed("flush", user=USER)
        self.succeed("stop")
        os.chown(self.state / "store.db", 0, 0)
        self.assertIn("store.db belongs to root", self.hooktel("doctor", "--timeout", "2s", user=USER).stdout)


class Container(Machine):
    def setUp(self):
        super().setUp()
        self.mount_disk("64m")
        self.succeed("init", "--agent", "claude-code")

    def test_doctor_names_a_daemon_that_cannot_see_the_agents_folder(self):
        projects = self.home / ".claude/projects"
        projects.mkdir()
        self.succeed("flush", wrapper=(*HIDING, projects))
        doctor = self.hooktel("doctor")
        self.assertEqual(doctor.returncode, 1)
        self.assertIn(f"cannot see {projects}", doctor.stdout)
        self.succeed("stop")
        self.succeed("doctor")

    def test_doctor_names_a_transcript_that_only_the_hook_could_see(self):
        inside = self.home / "inside"
        inside.mkdir()
        payload = call(1, prompt_id="t1", transcript_path=f"{inside}/s0.jsonl")
        self.hook(payload | {"session_id": "merely-missing"})
        self.succeed("flush")
        self.succeed("doctor")
        self.hook(payload, wrapper=(*HIDING, inside))
        self.succeed("flush")
        self.assertEqual(self.status()["transcripts"], {"missing": 1, "out_of_reach": 1})
        self.assertIn("in another container", self.hooktel("doctor").stdout)
