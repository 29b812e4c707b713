import json

import pytest

from proxy.cli import main
from tests.support.files import flag, oriented


def test_tokens_takes_a_files_upright_size(tmp_path, capsys):
    (photo := tmp_path / "photo.jpg").write_bytes(oriented(flag(640, 480), 6))
    main(["tokens", "--profile", "qwen2.5-vl", "--json", str(photo), "640x480"])
    assert json.loads(capsys.readouterr().out) == [{"width": 640, "height": 480, "tokens": 393}] * 2


@pytest.mark.parametrize(("content", "words"), [(b"Hello", "not an image"), (b"\xff\xd8\xff", "corrupt")])
def test_tokens_names_a_file_that_it_cannot_read(content, words, tmp_path, capsys):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(SystemExit):
        main(["tokens", "--profile", "internvl", str(tmp_path / "file")])
    assert words in capsys.readouterr().err


def test_tokens_prints_a_table(folders, capsys):
    main(["tokens", "--model-source", str(folders / "qwen"), "640x480", "4000x1"])
    assert capsys.readouterr().out.split() == ["640x480", "393", "tokens", "4000x1", "refused", "by", "the", "model"]
