import pytest

from proxy.cli import main
from proxy.models.template import ChatTemplate


def test_template_prints_one_that_renders(capsys):
    main(["template", "--profile", "internvl"])
    prompt = ChatTemplate(capsys.readouterr().out, "printed").render([{"role": "user", "content": "<image>Hi"}])
    assert prompt == "<|im_start|>user\n<image>Hi<|im_end|>\n<|im_start|>assistant\n"


def test_template_says_when_there_is_none(capsys):
    with pytest.raises(SystemExit):
        main(["template", "--profile", "llama4"])
    assert "no template" in capsys.readouterr().err
