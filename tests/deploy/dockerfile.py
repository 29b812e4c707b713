"""Reads the Dockerfile, and carries out its steps in a folder. An instruction that is not known here is an error."""

import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from string import Template

from tests.deploy.programs import ROOT, run


@dataclass
class Stage:
    base: str
    name: str | None
    steps: list[tuple[str, str]] = field(default_factory=list)

    def all(self, instruction):
        return [rest for word, rest in self.steps if word == instruction]

    def command(self, instruction):
        """Of an instruction in exec form, which alone lets signals reach the program."""
        rest = self.all(instruction)[-1]
        return json.loads(rest[rest.index("[") :])

    def environment(self, path):
        values = {"PATH": path}
        for rest in self.all("ENV"):
            values |= _assignments(Template(rest).substitute(values))
        return values


def stages():
    text = re.sub(r"^\s*#.*\n", "", (ROOT / "Dockerfile").read_text(), flags=re.MULTILINE).replace("\\\n", " ")
    found, arguments = [], {}
    for word, rest in (line.split(maxsplit=1) for line in text.splitlines() if line.strip()):
        if word == "FROM":
            base, _, name = Template(rest).substitute(arguments).partition(" AS ")
            found.append(Stage(base, name or None))
        elif found:
            found[-1].steps.append((word, rest))
        else:
            assert word == "ARG"
            arguments |= _assignments(rest)
    return found


def _assignments(text):
    return dict(pair.split("=", 1) for pair in shlex.split(text))


def copy_context(destination):
    """What .dockerignore lets through. The last pattern that matches a path decides."""
    patterns = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if line and line[0] != "#"]

    def is_ignored(path):
        matching = [p for p in patterns if any(fnmatchcase(str(at), p.lstrip("!")) for at in (path, *path.parents))]
        return bool(matching) and not matching[-1].startswith("!")

    def ignored(folder, names):
        return [name for name in names if is_ignored(Path(folder, name).relative_to(ROOT))]

    return shutil.copytree(ROOT, destination, ignore=ignored)


class Replay:
    """Each stage is built at `root`, which starts empty, so that paths written into files stay valid."""

    def __init__(self, folder, python):
        self.folder, self.root = folder, folder / "root"
        self.context = copy_context(folder / "context")
        run(python, "-m", "venv", folder / "base")  # stands in for the base image: Python and pip
        self.path = f"{folder / 'base' / 'bin'}:{os.defpath}"

    def inside(self, text):
        """Moves absolute paths into the folder."""
        return re.sub(r"(?<![^\s=\"'])/(?=\w)", f"{self.root}/", text)

    def build(self):
        for stage in stages():
            self.root.mkdir()
            self._build(stage)
            if stage.name:
                self.root.rename(self.folder / f"stage-{stage.name}")

    def _build(self, stage):
        here, arguments = self.root, {}
        for word, rest in stage.steps:
            match word:
                case "ARG":
                    arguments |= _assignments(rest)
                case "WORKDIR":
                    here /= self.inside(rest)
                    here.mkdir(parents=True)
                case "COPY":
                    self._copy(rest.split(), here)
                case "RUN":  # with this machine's variables, which say where pip's index is
                    run("sh", "-c", self.inside(rest), cwd=here, env=os.environ | arguments | {"PATH": self.path})
                case _:
                    assert not stage.name, f"{word} is replayed only in the last stage"
                    assert word in ("ENV", "USER", "EXPOSE", "HEALTHCHECK", "ENTRYPOINT", "CMD")

    def _copy(self, words, here):
        origin = self.context
        if words[0].startswith("--from="):
            origin = self.folder / words.pop(0).replace("--from=", "stage-")
        target = here / self.inside(words.pop())
        for source in (origin / word.lstrip("/") for word in words):
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(source, target)
