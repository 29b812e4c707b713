from tests.support import files
from tests.support.requests import data_url, image_part, user


def test_one_file_has_a_limit_of_its_own(sanitizer_for):
    sanitizer = sanitizer_for(max_image_mib=1)
    refused = sanitizer.chat(user(image_part(data_url(files.noise("PNG") + bytes(1 << 20)))))
    assert refused.refusal == (400, "image_too_large", "messages[0].content[0]")
