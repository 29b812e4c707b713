"""Reads one file with docling's own pipeline, in docling's environment: docling_client URL MODEL MAX_TOKENS FILE"""

import sys

from docling.datamodel.base_models import InputFormat
from docling.datamodel.pipeline_options import VlmConvertOptions, VlmPipelineOptions
from docling.datamodel.vlm_engine_options import ApiVlmEngineOptions
from docling.document_converter import DocumentConverter, ImageFormatOption, PdfFormatOption
from docling.pipeline.vlm_pipeline import VlmPipeline

url, model, max_tokens, file = sys.argv[1:]
fields = {"model": model, "max_tokens": int(max_tokens), "skip_special_tokens": False}
engine = ApiVlmEngineOptions(url=url, params=fields, timeout=3600)
options = VlmPipelineOptions(
    vlm_options=VlmConvertOptions.from_preset("granite_docling", engine_options=engine), enable_remote_services=True
)
formats = {
    InputFormat.PDF: PdfFormatOption(pipeline_cls=VlmPipeline, pipeline_options=options),
    InputFormat.IMAGE: ImageFormatOption(pipeline_cls=VlmPipeline, pipeline_options=options),
}
print(DocumentConverter(format_options=formats).convert(file, raises_on_error=False).document.export_to_doctags())
