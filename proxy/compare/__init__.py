"""`vlm-proxy compare`: each request is sent through the proxy's own exchange, and directly to the same engine.

`sending` makes the two calls, `hazards` says which requests are not safe to send directly, `results` judges the two
outcomes, and `page` writes them as HTML.
"""
