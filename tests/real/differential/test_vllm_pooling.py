"""The corpus on vLLM 0.35's pooling models."""

import pytest

from tests.real.differential.cases import pooling, service

POOLING = ("vllm", "qwen", "--max-model-len", "1024", "--runner", "pooling")


class TestEmbeddingModel(pooling.Embeddings, service.VllmService):
    ENGINE = POOLING


@pytest.mark.matrix
class TestClassifier(pooling.Classification, service.Service):
    ENGINE = (*POOLING, "--convert", "classify", "--hf-overrides", '{"num_labels": 1}')
