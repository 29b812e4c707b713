import os
from pathlib import Path

import pytest

from tests.deploy.containers import Host
from tests.deploy.programs import Programs


@pytest.fixture(scope="session", autouse=True)
def programs(tmp_path_factory):
    if not (prefix := os.environ.get("DEPLOY_TOOLS")):
        pytest.skip("run by scripts/test-deploy")
    return Programs(Path(prefix) / "bin", tmp_path_factory.mktemp("programs"))


@pytest.fixture
def host(stack, tmp_path, folders):
    return Host(stack, tmp_path, folders)
