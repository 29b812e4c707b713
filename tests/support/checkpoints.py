"""Published models, as far as tests/recorded describes them. Their own files belong to their makers."""

import csv
import json
from pathlib import Path

import yaml

_RECORDED = Path(__file__).parents[1] / "recorded"
_CHECKPOINTS = yaml.safe_load((_RECORDED / "checkpoints.yaml").read_text("utf-8"))
_VOCABULARIES = yaml.safe_load((_RECORDED / "vocabularies.yaml").read_text("utf-8"))

FAMILIES = {model: facts["family"] for model, facts in _CHECKPOINTS.items()}


def token_counts(family):
    with (_RECORDED / "token-counts.csv").open() as file:
        return [row for row in csv.DictReader(file) if FAMILIES[row["model"]] == family]


def write_configs(model, root):
    """A folder with the settings that tell the model's family and what an image costs it."""
    return _write(root, model, {name: facts for name, facts in _CHECKPOINTS[model].items() if name != "family"})


def write_vocabulary(model, root):
    """A folder with the model's added tokens, and a template of ours that writes the same ones as its own."""
    facts = _VOCABULARIES[model]
    special, ordinary = facts["special"].split(), facts.get("ordinary", "").split()
    added = {
        str(number): {"content": token, "special": token in special}
        for number, token in enumerate([*special, *ordinary], start=1000)
    }
    tokenizer = {"added_tokens_decoder": added, **facts["named"]}
    if "around_turns" in facts:
        tokenizer["chat_template"] = (
            "{% for m in messages %}{{ m.role }}: {{ m.content }}" + facts["around_turns"] + "{% endfor %}"
            "{% if tools %}" + facts["elsewhere"] + "{% endif %}"
        )
    return _write(root, model, {"config.json": facts["config"], "tokenizer_config.json": tokenizer})


def _write(root, model, documents):
    folder = root / model.replace("/", "--")
    folder.mkdir()
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))
    return folder
