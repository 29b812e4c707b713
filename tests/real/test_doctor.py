"""`vlm-proxy doctor` on real engines."""

import json
import re
import subprocess
import sys

import pytest

UNSPLIT = ("--processor-kwargs", '{"do_image_splitting": false}')  # as the bed starts SmolVLM


def doctor(engine, *flags):
    command = [sys.executable, "-m", "proxy", "doctor", "--upstream", engine.url, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    print(done.stdout, done.stderr)
    assert engine.answers("/health")
    return done.returncode, " ".join(done.stdout.split())


class TestRunawayOnVllm:
    ENGINE = ("vllm", "runaway", "--limit-mm-per-prompt", '{"image": 2}')

    def test_it_names_the_missing_stop_token_and_the_image_limit(self, engine):
        status, said = doctor(engine, *UNSPLIT)
        [token] = engine.post("/tokenize", json={"prompt": "<end_of_utterance>"}).json()["tokens"]
        assert status == 1
        assert f"problem stopping The engine does not stop at <end_of_utterance> (id {token})" in said
        assert f'{{"eos_token_id": [{token}' in said
        assert "ok token count" in said
        assert "--max-images 2" in said

    def test_it_notices_processor_arguments_that_the_proxy_lacks_and_may_not_learn(self, engine):
        assert re.search("problem token count .* --processor-kwargs", doctor(engine, "--probe", "off")[1])

    def test_processor_arguments_are_learned(self, engine):
        assert re.search("the scheme fixed fits .* ok token count", doctor(engine)[1])


class TestRunawayMendedAsAdvised:
    """It also runs on the template that `vlm-proxy template` prints."""

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def _advice(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("generation")
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [49279]}))
        printed = subprocess.check_output([sys.executable, "-m", "proxy", "template", "--profile", "smolvlm"])
        (template := folder / "chat.jinja").write_bytes(printed)
        cls.ENGINE = ("vllm", "runaway", "--generation-config", str(folder), "--chat-template", str(template))

    def test_it_is_healthy(self, engine):
        status, said = doctor(engine, *UNSPLIT)
        assert (status, re.findall(r"\bok (template|stopping|token count|image limit)", said)) == (
            0,
            ["template", "stopping", "token count", "image limit"],
        )


class TestQwenOnLmdeploy:
    ENGINE = ("lmdeploy", "qwen")

    def test_it_is_healthy(self, engine):
        status, said = doctor(engine, "--context-length", "4096")
        assert status == 0
        assert re.search("engine LMDeploy .* ok template .* ok token count .* ok image limit", said)
