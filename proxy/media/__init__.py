"""Turns the media that a client sent into media that an engine can read.

This takes two steps. *Loading* fetches or decodes each file and reads only its header, which is enough for the
sanitizer to plan sizes. *Rendering* then decodes the pixels, and encodes them again only if the size, the format or the
colours must change. A PDF becomes one image for each page, and a video becomes a smaller video or a row of images.
A text or Office file needs only loading, which gives its text. So does a recording, which loading may cut into parts.

`RequestMedia` does both steps for one request. `MediaServices` holds what all requests share: the `Fetcher`, which
refuses private addresses, and the `MediaWorkers`, which run the work on threads and cache its results.
Clients take turns at those threads through a `FairQueue`.
"""
