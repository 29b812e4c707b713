"""The checks of `vlm-proxy doctor`, which `checks.py` lists in order.

A *fact* is something that discovery found out about the engine. A *check* sends small requests, called probes, and
returns a *finding* with a severity and remedies. A *report* holds the facts and findings of one engine. Probes go
through the sanitizer as a client's requests do, so they avoid the known bugs of old engine versions.
"""
