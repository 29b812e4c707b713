"""The types that every other package shares. This package imports none of them.

A parser turns a request into a *conversation*, which holds *messages*, which hold *parts*: text, a *visual* (an image
or a video) or other media. The sanitizer's stages replace these values, and record each change as a *fix*. A request
that cannot be served raises a `ProxyError`, whose code and status reach the client.

Media are held as bytes in an `InlineFile`, and become base64 only when they are sent. Each request counts those bytes
in a *reservation*, and one `MemoryLimiter` bounds the sum of all reservations.
"""
