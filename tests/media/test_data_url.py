import base64
import re

from hypothesis import example, given
from hypothesis import strategies as st

from proxy.core.errors import ProxyError
from proxy.media import data_url as inline


@given(st.lists(st.sampled_from(["data:", "image/png", ";base64", ",", "b'", "'", "QUJD", "=", "%", "\n", "é", "-"])))
def test_any_data_url_decodes_or_is_refused(pieces):
    source = "".join(pieces)
    try:
        data, declared = inline.decode(source)
    except ProxyError as error:
        assert error.status == 400
    else:
        assert declared is None or base64.b64decode(source.partition(",")[2]) == data


@given(st.binary(max_size=80), st.booleans(), st.booleans(), st.integers(1, 90))
@example(b"\xfb\xff\xfe", True, True, 1)
def test_any_bytes_survive_any_style_of_base64(data, url_safe, padded, width):
    written = (base64.urlsafe_b64encode if url_safe else base64.b64encode)(data).decode()
    written = re.sub(f"(.{{{width}}})", "\\1\n", written if padded else written.rstrip("="))
    assert inline.decode(f"data:image/png;base64,{written}")[0] == data
