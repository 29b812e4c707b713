"""The way of one request to an engine and back.

An `Exchange` runs the one loop: it picks a replica, has the request sanitized for it, sends the call and checks the
reply. Whether a failure gets another attempt is decided by `retry.py` alone. The request's content belongs to its
`Body`, which moves to disk while the engine works, and is parsed again if another attempt needs it.

Two things take child exchanges: the pages of a document (`pages.py`), and a second look at a reply's coordinates
(`coordinates.py`). `answering.py` puts the three together.
"""
