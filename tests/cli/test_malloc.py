import os
import platform
import subprocess
import sys

import pytest

# Prints the page faults of holding 64 MiB for the second time.
PROGRAM = """
from resource import RUSAGE_SELF, getrusage
from proxy.cli import malloc

malloc.keep_freed_memory()
for _ in range(2):
    before = getrusage(RUSAGE_SELF).ru_minflt
    len([b"x" * (4 << 20) for _ in range(16)])
print(getrusage(RUSAGE_SELF).ru_minflt - before)
"""


def faults(**environment):
    untuned = {name: value for name, value in os.environ.items() if not name.startswith(("MALLOC_", "GLIBC_"))}
    return int(subprocess.check_output([sys.executable, "-c", PROGRAM], env=untuned | environment))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc")
def test_freed_memory_is_used_again_unless_the_operator_tunes_the_allocator():
    assert 5 * faults() < faults(MALLOC_ARENA_MAX="4")
