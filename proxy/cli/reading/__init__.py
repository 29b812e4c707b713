"""The parts of `vlm-proxy read`, which is a client of the running proxy.

`command` puts them together. `inputs` finds the files, `document` takes one apart, and `client` has the proxy read one
page a request. `reader` keeps a number of those requests open, and adds each `page` to its file's `journal`. All
that the user gets is made from the journals: `markdown` when a file is finished, and the `overview` when a run ends.
"""
