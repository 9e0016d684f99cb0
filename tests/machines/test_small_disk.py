import errno
import fcntl
import json
import subprocess
import time

from machine import Machine, call


class SmallDisk(Machine):
    def setUp(self):
        super().setUp()
        self.mount_disk("6m")
        self.configure('[store]\nmax_size = "2MiB"\n')

    def spool_until_the_disk_is_full(self):
        spool = self.state / "spool"
        spool.mkdir(exist_ok=True)
        for number in range(1_000_000):
            file = spool / f"{time.time_ns():016x}{number:016x}"
            try:
                file.write_text('{"format":1,"agent":""}\n' + json.dumps(call(number, session_id=file.name[:8])))
            except OSError as error:
                self.assertEqual(error.errno, errno.ENOSPC)
                file.unlink()
                return number
        self.fail("the disk never filled")

    def test_storing_goes_on_far_past_the_size_of_the_disk(self):
        for number in range(6000):
            self.hook(call(number))
        self.succeed("flush")
        status = self.status()
        self.assertEqual((status["payloads"]["stored"], status["payloads"]["turned_away"]), (6000, 0))
        self.assertGreater(status["records"]["expired"], 0)

    def test_the_spool_may_be_on_a_disk_of_its_own(self):
        spool = self.state / "spool"
        spool.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", spool], check=True)
        for number in range(3):
            self.hook(call(number))
        self.assertEqual([record["tool_use_id"] for record in self.events()], ["c0", "c1", "c2"])

    def test_small_payloads_that_have_filled_the_disk_drain_before_the_store_is_full(self):
        self.configure("")
        self.succeed("flush")
        self.succeed("stop")
        sent = 0
        with (self.state / "daemon.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            while (self.state / "spool.refused").stat().st_size == 0:
                self.hook(call(sent))
                sent += 1
        self.succeed("flush")
        payloads = self.status()["payloads"]
        self.assertEqual((payloads["stored"], payloads["turned_away"]), (sent - 1, 1))

    def test_a_spool_that_has_filled_the_disk_drains(self):
        self.succeed("flush")
        sent = 0
        for _ in range(4):
            self.succeed("stop")
            sent += self.spool_until_the_disk_is_full()
            self.succeed("flush")
            self.assertEqual(self.status()["payloads"]["received"], sent)
