"""An OpenAI-compatible reverse proxy for vision-language models.

Start reading at `service.py`, the way of a request, and `sanitize/pipeline.py`, all that can happen to one.
The modules are internal: the public surface is the command line and HTTP.
"""
