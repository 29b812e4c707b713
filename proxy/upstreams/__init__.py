"""The engines behind the proxy. Nothing here knows what a request holds.

An `Upstream` is one engine. It watches the engine's health and discovers its models. A `Pool` holds the replicas of
one model and ranks them for a request, and the `Router` picks a pool by the name in the request. `client.py` makes
the HTTP calls.
"""
