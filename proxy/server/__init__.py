"""The HTTP side of the proxy.

`routes.py` gives each path a handler. An `Endpoint` wraps a handler with what all routes share: the key check, the
request log, errors and streaming. The handlers read the body, find the engines that serve its model, and begin an
exchange. No decision about a request's content is made here.
"""
