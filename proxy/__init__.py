"""An OpenAI-compatible reverse proxy for vision-language models.

Start reading at `exchange/exchange.py`, which is the way of a request, and at `sanitize/pipeline.py`, which lists all
that can happen to one. Of this package only `python -m proxy` and `proxy.app.create_app` are public. The Python
library is the package `vlm_proxy`.
"""
