"""A video must reach the model as a player shows it."""

import pytest
from PIL import Image

from proxy.core.conversation import Size
from proxy.media import video
from tests.support import files
from tests.support.files import BLUE, GREEN, RED
from tests.support.requests import close_to, images_in, parts_in, user
from tests.support.videos import edited, first_frame_in, still_video, video_part, videos_in

FLAG = files.flag(240, 160)
Transpose = Image.Transpose
MISREAD = {
    "mirrored": still_video(FLAG.transpose(Transpose.FLIP_LEFT_RIGHT), (-1, 0, 0, 1)),
    "flipped": still_video(FLAG.transpose(Transpose.FLIP_TOP_BOTTOM), (1, 0, 0, -1)),
    "transposed": still_video(FLAG.transpose(Transpose.TRANSPOSE), (0, 1, 1, 0)),
    "transversed": still_video(FLAG.transpose(Transpose.TRANSVERSE), (0, -1, -1, 0)),
    "wide pixels": still_video(FLAG.resize((120, 160)), pixel_aspect=2),
    "a stretching matrix": still_video(FLAG.resize((120, 160)), (2, 0, 0, 1)),
    "wide pixels, turned": still_video(FLAG.transpose(Transpose.ROTATE_90).resize((80, 240)), (0, 1, -1, 0), 2),
}
TEN_SECONDS = files.video(100, codec="libx264", rate=10, keyframe_every=10)


def is_the_flag(picture):
    colours = zip(files.corners(picture), [RED, GREEN, BLUE], strict=True)
    return picture.size == FLAG.size and all(close_to(pixel, colour, 25) for pixel, colour in colours)


@pytest.mark.parametrize("name", MISREAD)
def test_the_display_matrix_and_the_shape_of_pixels_are_applied(sanitizer_for, name):
    as_video, as_images = sanitizer_for(), sanitizer_for(kind="lmdeploy", release="0.10")
    for sanitizer in (as_video, as_images):
        assert "image_converted" in sanitizer.chat(user(video_part(MISREAD[name]))).fixes
    assert (is_the_flag(first_frame_in(as_video.last)), is_the_flag(images_in(as_images.last)[0])) == (True, True)


def test_what_the_engine_reads_right_keeps_its_bytes(sanitizer_for):
    sanitizer = sanitizer_for()
    for data in (
        still_video(FLAG, (0, 1, -1, 0)),
        still_video(FLAG, pixel_aspect="101/100"),
        edited(TEN_SECONDS, (2, 3)),
    ):
        assert (sanitizer.chat(user(video_part(data))).fixes, parts_in(sanitizer.last)) == (set(), [video_part(data)])


def test_an_engine_that_counts_hidden_frames_gets_a_file_without_them(sanitizer_for):
    sanitizer = sanitizer_for(release="0.28.0")
    assert "image_converted" in sanitizer.chat(user(video_part(edited(TEN_SECONDS, (2.3, 3))))).fixes
    (played,) = videos_in(sanitizer.last)
    assert len(played.shown) == 30
    assert (played.seconds, played.shown[0][1]) == pytest.approx((3, 23), abs=1)


@pytest.mark.parametrize("edits", [[(2.3, 3)], [(1.2, 1), (6.5, 2)], [(6.5, 2), (1.2, 1)]], ids=str)
def test_each_time_gives_the_frame_that_the_edit_list_puts_there(edits):
    data = edited(TEN_SECONDS, *edits)
    expected = [round(start * 10) + step for start, seconds in edits for step in range(seconds * 10)]
    shown = [next(video.frames(data, [number / 10], Size(16, 12), 1)) for number in range(30)]
    assert [frame.convert("L").getpixel((9, 9)) / 2 for frame in shown] == pytest.approx(expected, abs=1.5)


def test_a_file_with_only_sound_is_named(sanitizer_for):
    assert "sound and no video" in sanitizer_for().chat(user(video_part(files.sound_only_mp4()))).message
