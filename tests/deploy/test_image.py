"""The Dockerfile, replayed without Docker."""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

import pillow_heif
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy import dockerfile
from tests.deploy.programs import ROOT, Failed, run, running
from tests.support import files, models, office
from tests.support.engine import Engine
from tests.support.requests import attached, data_url, encoded, images_in, outline, sizes_in, user
from tests.support.servers import Client, free_port, serving

pytestmark = pytest.mark.slow


class Image:
    def __init__(self, folder):
        self.stage = dockerfile.stages()[-1]
        self.user, self.group = map(int, self.stage.all("USER")[-1].split(":"))
        # The system's Python comes first, since another user may be unable to read ours.
        wanted = "python" + re.fullmatch(r"python:(3\.\d+)-.*", self.stage.base)[1]
        python = Path("/usr/bin", wanted) if Path("/usr/bin", wanted).exists() else sys.executable
        self.replay = dockerfile.Replay(folder, python)
        self.replay.build()
        run("chmod", "-R", "a-w", self.replay.root)

    def options(self, port=0):
        """For `subprocess`: the image's variables and, where we may change users, its user."""
        env = {name: self.replay.inside(value) for name, value in self.stage.environment("").items()}
        env["PATH"] += self.replay.path
        env |= {"VLM_PROXY_HOST": "127.0.0.1", "VLM_PROXY_PORT": str(port)}
        identity = {"user": self.user, "group": self.group, "extra_groups": []} if os.geteuid() == 0 else {}
        return {"env": env, "cwd": self.replay.root, **identity}

    def check_health(self, port):
        run(*self.stage.command("HEALTHCHECK"), **self.options(port))


@pytest.fixture(scope="module")
def public():
    """A folder that any user can read, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="vlm-proxy-image-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture(scope="module")
def image(public):
    return Image(public)


def test_it_serves_video_heic_and_office_files_as_its_own_user_on_read_only_files(image, public, stack):
    assert image.user != 0
    with pytest.raises(Failed, match="Permission denied"):
        run("python", "-c", "import sys; open(sys.prefix + '/new', 'w')", **image.options())

    (public / "models").mkdir()
    engine, port = Engine(models.write_all(public / "models") / "internvl_hf"), free_port()
    client, options = Client(f"http://127.0.0.1:{port}", "alias"), image.options(port)
    options["env"]["VLM_PROXY_UPSTREAM"] = stack.enter_context(serving(engine))
    command = [*image.stage.command("ENTRYPOINT"), *image.stage.command("CMD")]
    with running(*command, until=lambda: client.answers("/readyz"), **options):
        video = {"type": "video_url", "video_url": {"url": data_url(files.video(50), "video/mp4")}}
        assert client.chat(user("What happens?", video)).status_code == 200
        assert len(images_in(engine.last)) > 1
        pillow_heif.register_heif_opener()
        photo, report = attached(encoded(files.flag(), "HEIF"), "IMG_1.HEIC"), attached(office.word(), "a.docx")
        assert client.chat(user(photo, report)).status_code == 200
        assert (sizes_in(engine.last), "| nut | 3 |" in outline(engine.last["messages"][0])) == ([(120, 80)], True)
        image.check_health(port)
    with pytest.raises(Failed, match="ConnectionRefusedError"):
        image.check_health(port)


def test_the_text_detector_needs_no_system_library(image):
    """OpenCV's other wheels need libGL, which the base image lacks."""
    program = "import cv2, importlib.metadata as m; print(*m.packages_distributions()['cv2'])"
    assert canonicalize_name(run("python", "-c", program, **image.options()).strip()) == "opencv-python-headless"


# The replay's root is not the system's, so PDFium has to be told where the image's fonts are.
DRAW_WITH_FONTS = """
import ctypes, sys
from pypdfium2 import raw
from proxy.media import pdf_process
folders = ctypes.cast((ctypes.c_char_p * 2)(sys.argv[1].encode()), ctypes.POINTER(ctypes.POINTER(ctypes.c_char)))
raw.FPDF_DestroyLibrary()
raw.FPDF_InitLibraryWithConfig(raw.FPDF_LIBRARY_CONFIG(version=2, m_pUserFontPaths=folders))
_, pixels, missing_fonts = pdf_process.answer(bytes.fromhex(sys.argv[2]), "draw", 0, (200, 100), 200)
print("darkest", min(pixels), "missing", *missing_fonts)
"""


@pytest.mark.parametrize(
    ("text", "font"),
    [("金额", "STSong-Light"), ("臺灣", "MSung-Light"), ("です", "HeiseiMin-W3"), ("청구서", "HYSMyeongJo-Medium")],
)
def test_it_has_a_font_for_text_that_a_pdf_does_not_embed(image, text, font):
    arguments = (image.replay.inside("/usr/share/fonts"), files.text_pdf(text, font).hex())
    assert run("python", "-c", DRAW_WITH_FONTS, *arguments, **image.options()).strip() == "darkest 0 missing"


def test_the_health_check_fails_on_an_error_status(image, folders):
    broken = Engine(folders / "qwen")
    broken.loading = True
    with serving(broken) as url, pytest.raises(Failed):
        image.check_health(url.rpartition(":")[2])
    assert broken.paths == ["/healthz"]


def test_it_holds_only_pinned_packages_and_nothing_heavy(image):
    listing = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in m.distributions()}))"
    installed = json.loads(run("python", "-c", listing, **image.options()))
    installed = {canonicalize_name(name): version for name, version in installed.items()}
    pins = {
        f"{pin.name}{pin.specifier}" for pin in map(Requirement, (ROOT / "constraints.txt").read_text().splitlines())
    }
    assert {name for name, version in installed.items() if f"{name}=={version}" not in pins} == {"vlm-proxy"}
    assert not installed.keys() & {"torch", "pytest"}
