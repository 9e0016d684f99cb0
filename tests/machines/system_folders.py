"""Lets a test write to the system's folders, and leaves the real ones as they are."""

import os
import subprocess
import tempfile
from pathlib import Path


def cover_system_folders(case):
    """Puts a throw-away layer over /etc and /usr/local, in the mount namespace that the run script has made."""
    parents_namespace = os.readlink(f"/proc/{os.getppid()}/ns/mnt")
    case.assertNotEqual(os.readlink("/proc/self/ns/mnt"), parents_namespace, "use the run script")
    layers = Path(tempfile.mkdtemp())
    case.addCleanup(layers.rmdir)
    mount(case, "tmpfs", "mode=755", layers)
    for folder in (Path("/etc"), Path("/usr/local")):
        upper, work = layers / folder.name, layers / f"{folder.name}.work"
        upper.mkdir()
        work.mkdir()
        mount(case, "overlay", f"lowerdir={folder},upperdir={upper},workdir={work}", folder)


def mount(case, kind, options, folder):
    subprocess.run(["mount", "-t", kind, "-o", options, kind, folder], check=True)
    case.addCleanup(subprocess.run, ["umount", "--lazy", folder], check=True)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
