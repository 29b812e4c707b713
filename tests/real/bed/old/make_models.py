"""Copy the weightless model folders into the file formats of 2024: make_models.py SOURCE TARGET"""

import json
import pathlib
import shutil
import sys

source, target = map(pathlib.Path, sys.argv[1:])
for name, base in dict(
    qwen="qwen_think", deepseek="deepseek", internvl="internvl", **{"InternVL2_5-1B": "internvl"}
).items():
    folder = pathlib.Path(shutil.copytree(source / base, target / name, dirs_exist_ok=True))
    config, settings, tokenizer = (
        json.loads((folder / f"{n}.json").read_text()) for n in ("config", "tokenizer_config", "tokenizer")
    )
    config["torch_dtype"] = config.pop("dtype")
    if "llm_config" in config:
        config["llm_config"].update(max_window_layers=1, rope_theta=1e6, tie_word_embeddings=False)
    if (template := folder / "chat_template.jinja").exists():
        settings["chat_template"] = template.read_text()
        template.unlink()
    tokenizer["model"]["merges"] = [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    for n, data in (("config", config), ("tokenizer_config", settings), ("tokenizer", tokenizer)):
        (folder / f"{n}.json").write_text(json.dumps(data, ensure_ascii=False))
