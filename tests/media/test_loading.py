from tests.support import files
from tests.support.requests import data_url, encoded, image_part, urls_in, user


def test_one_file_has_a_limit_of_its_own(sanitizer_for):
    sanitizer = sanitizer_for(max_image_mib=1)
    refused = sanitizer.chat(user(image_part(data_url(files.noise("PNG") + bytes(1 << 20)))))
    assert refused.refusal == (400, "image_too_large", "messages[0].content[0]")


def test_an_image_is_not_taken_for_a_recent_one_that_ends_alike(sanitizer_for):
    sanitizer = sanitizer_for()
    pngs = [encoded(files.circle((64, 64), colour)).ljust(5000, b"\0") for colour in ("red", "blue")]
    for url in map(data_url, pngs * 2):
        assert sanitizer.chat(user(image_part(url))).accepted
        assert urls_in(sanitizer.last) == [url]
    broken = data_url(pngs[1][:60].ljust(5000, b"\0"))
    assert sanitizer.chat(user(image_part(broken))).refusal[:2] == (400, "invalid_media")
