"""The pipeline is the whole list. A fixture in conftest.py fails any stage that reports more than it lists."""

from proxy.core.fixes import FixCode
from proxy.sanitize import pipeline


def test_every_fix_code_has_its_place_in_the_pipeline():
    stages = [
        *pipeline.PREPARE,
        *pipeline.LOAD,
        *pipeline.PLAN,
        *pipeline.RENDER,
        *pipeline.RAW_PROMPT,
        *pipeline.WRITE,
    ]
    assert {code for stage in stages for code in stage.reports} | set(pipeline.REPLY_CODES) == set(FixCode)
