"""Running real programs, with none of the user's own settings."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.servers import wait_for

ROOT = Path(__file__).parents[2]


class Failed(AssertionError):
    """A program exited with an error. The message is what it printed."""


def run(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=600, **options)
    if result.returncode:
        raise Failed(result.stdout + result.stderr)
    return result.stdout


@contextmanager
def running(*command, until, **options):
    """A server, from the moment that `until()` holds. Its output is printed, for pytest to show on a failure."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, start_new_session=True, **options)
        try:
            wait_for(lambda: process.poll() is not None or until(), 90)
            assert process.poll() is None, f"{command[0]} exited"
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)  # its own group: a graceful stop would wait out the shutdown delay
            process.wait()
            log.seek(0)
            print(log.read()[-4000:])


class Programs:
    """Those that scripts/test-deploy installs."""

    def __init__(self, folder, home):
        self.folder, self.home = folder, home
        self._environment = {"PATH": os.defpath, "HOME": str(home)}

    def run(self, name, *arguments, env=None, **options):
        return run(self.folder / name, *arguments, env=self._environment | (env or {}), cwd=self.home, **options)

    def running(self, name, *arguments, until):
        return running(self.folder / name, *arguments, until=until, env=self._environment, cwd=self.home)
