import os

from proxy.cli.reading import inputs
from tests.support import files
from tests.support.reading import write


def test_a_folder_gives_its_documents_and_none_of_its_clutter(tmp_path):
    clutter = ("._a.pdf", ".git/b.pdf", "~$c.docx", "__MACOSX/d.pdf", "@eaDir/e.jpg")
    write(tmp_path, dict.fromkeys((*clutter, "in/A.PDF", "Thumbs.db"), b"x") | {"scan0001": files.noise("JPEG")})
    (tmp_path / "in" / "back").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.pdf")
    found = inputs.find([tmp_path], tmp_path / "out", (0, 1))
    assert (found.names, found.skipped) == (["in/A.PDF", "scan0001"], ["Thumbs.db", "pipe.pdf"])


def test_names_keep_apart_what_was_given_and_each_file_comes_once(tmp_path):
    write(tmp_path, dict.fromkeys(("2023/may.pdf", "2024/may.pdf", "shelf/june.pdf"), b"x"))
    (tmp_path / "2024" / "linked").symlink_to(tmp_path / "shelf")
    given = [tmp_path / "2023", tmp_path / "2024", tmp_path / "2024" / ".." / "2023" / "may.pdf"]
    assert inputs.find(given, tmp_path / "out", (0, 1)).names == [
        "2023/may.pdf",
        "2024/linked/june.pdf",
        "2024/may.pdf",
    ]
