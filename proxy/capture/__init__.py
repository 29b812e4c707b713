"""`--capture`: the requests that were changed, refused or doubted, kept with their replies.

The `Recorder` follows each request, and hands those that are worth keeping to a thread of its own. That thread takes
the keys out (`redaction`), writes one JSON file (`files`), and keeps the `Folder` within its limits. `answers` finds
the model's text in a reply of any route.
"""
