"""The pipeline is the whole list. A fixture in conftest.py fails any stage that reports more than it lists."""

from proxy.core.fixes import FixCode
from proxy.sanitize import pipeline

STAGES = [*pipeline.PREPARE, *pipeline.LOAD, *pipeline.PLAN, *pipeline.RENDER, *pipeline.WRITE]


def test_every_fix_code_has_its_place_in_the_pipeline():
    of_stages = {code for stage in STAGES for code in stage.reports}
    assert of_stages | {*pipeline.PARSING_CODES, *pipeline.REPLY_CODES} == set(FixCode)


def test_each_stage_stands_once():
    assert len({stage.function for stage in STAGES}) == len(STAGES)
