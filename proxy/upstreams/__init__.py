"""The engines behind the proxy, and the way of a request to them and back.

An `Upstream` is one engine. It watches the engine's health and discovers its models. A `Pool` holds the replicas of
one model, and the `Router` picks a pool by the name in a request. The `Service` picks a replica, has the request
sanitized for it and forwards it. The engine's reply then passes through a processor that checks and filters it.

The choice of replica is in `affinity.py`, `health.py` and `dispatch.py`, and the retries on one are in `attempts.py`.
While an engine works, `spool.py` can move the request out of memory.
"""
