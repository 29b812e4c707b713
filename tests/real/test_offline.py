"""The library in front of vLLM's offline `LLM` class, by way of the example."""

import os
import subprocess
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[2]
HOME = Path(os.environ.get("ENGINES_HOME") or Path.home() / ".cache" / "vlm-proxy-engines")
# The example's own `LLM(...)` needs a GPU, so this one has the test bed's options.
PROGRAM = """
import base64, runpy, sys
from pathlib import Path
from vllm import LLM
from vlm_proxy import Sanitizer

example, model, photo = sys.argv[1:]
llm = LLM(model, max_model_len=4096, load_format="dummy", dtype="float32", enforce_eager=True, max_num_seqs=4,
          kv_cache_memory_bytes=500_000_000, skip_mm_profiling=True)
runpy.run_path(example)["describe"](llm, Sanitizer(model_source=model, context_length=4096), Path(photo))
try:
    url = "data:image/jpeg;base64," + base64.b64encode(Path(photo).read_bytes()).decode()
    llm.chat([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}])
except Exception as error:
    print("Directly:", error)
"""


def test_a_photo_that_overflows_llm_chat_is_answered_once_sanitized(tmp_path):
    bed, tools = ROOT / "tests/real/bed", HOME / "env/bin"
    subprocess.run([bed / "run", "install"], check=True)
    checksum = subprocess.check_output(["cksum", bed / "make_models.py"], text=True).split()[0]
    # vLLM's environment has the other dependencies. The proxy goes beside it as a wheel, as a user would install it.
    install = [tools / "uv", "pip", "install", "-q", "-p", tools / "python", "--no-deps", "--target", tmp_path / "site"]
    missing = ["httpx-aiohttp", "pypdfium2", "pyvips", "pyvips-binary", "rapidfuzz", "tinytag", "webencodings"]
    subprocess.run([*install, "-c", ROOT / "constraints.txt", ROOT, *missing], check=True)
    assert (tmp_path / "site/vlm_proxy/py.typed").is_file()
    Image.new("RGB", (4032, 3024), "red").save(tmp_path / "photo.jpg")
    (tmp_path / "script.json").write_text("[42, 2]")  # The second is the end of the turn.

    environment = os.environ | {
        **dict.fromkeys(("VLLM_NO_USAGE_STATS", "DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "OMP_NUM_THREADS"), "1"),
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "PYTHONPATH": f"{tmp_path / 'site'}:{bed / 'plugin'}:{bed / 'shared'}",
        "SCRIPT": str(tmp_path / "script.json"),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    arguments = [ROOT / "examples/offline.py", HOME / f"models-{checksum}/qwen", tmp_path / "photo.jpg"]
    run = subprocess.run(
        [tools / "python", "-c", PROGRAM, *arguments],
        env=environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert run.returncode == 0, run.stderr[-4000:]
    assert "image_resized at messages[0].content[1]: 4032x3024 to " in run.stdout
    assert "\n:\n" in run.stdout  # This is the text of the scripted token.
    assert "maximum" in run.stdout.partition("Directly:")[2]
