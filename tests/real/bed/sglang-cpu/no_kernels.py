"""Importing this stands empty modules in for the GPU packages, which SGLang imports but its front end never calls."""

import sys
from importlib.machinery import ModuleSpec

# These look for Triton as they load, and must not find the stand-in.
import torch._dynamo  # noqa: F401
import transformers.processing_utils  # noqa: F401
from sglang import _platform_stubs

GPU_PACKAGES = ("triton", "sgl_kernel")


class Importer:
    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in GPU_PACKAGES else None

    def create_module(self, spec):
        return _platform_stubs._MockModule(spec.name)  # SGLang uses it for the same purpose on macOS.

    def exec_module(self, module):
        module.__version__, module.Config = "3.0.0", _platform_stubs._Config


sys.meta_path.append(Importer())
