import os
import weakref
from concurrent.futures import ThreadPoolExecutor

from tokenizers import Tokenizer, models

from proxy.models import tokenizer
from proxy.models.files import ModelFiles


def written(folder, word):
    folder.mkdir(exist_ok=True)
    Tokenizer(models.WordLevel({"?": 0, word: 1}, "?")).save(str(folder / "tokenizer.json"))
    os.utime(folder / "tokenizer.json", (0, 0))  # Some builds give every file the same time.
    return ModelFiles(folder)


def test_replicas_and_copies_of_a_model_share_one_tokenizer(tmp_path):
    copies = [written(tmp_path / name, "red") for name in "ab"]
    with ThreadPoolExecutor(8) as threads:
        first, *others = threads.map(tokenizer.load, copies * 4)
    assert first.encode("red") == [1]
    assert all(other is first for other in others)


def test_a_tokenizer_outlasts_its_replicas_until_its_file_changes(tmp_path):
    model = written(tmp_path, "old")
    first = weakref.ref(tokenizer.load(model))
    assert tokenizer.load(model) is first()
    assert tokenizer.load(written(tmp_path, "new")).encode("new") == [1]
    assert first() is None
