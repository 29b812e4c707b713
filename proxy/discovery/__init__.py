"""Finds out what the sanitizer needs to know about a model on an engine.

`discover` starts from a model's *card*, its entry in /v1/models. It picks the engine's dialect and the model's profile,
reads the model's files and probes the chat template. `vocabulary` finds the control tokens, and `learning` finds the
image cost of a model that has no profile. The result is a `ModelInfo`, which never changes.

A `ModelState` adds what the engine shows later: the *learned limits* that its errors state, and the *image costs* that
are measured before coordinates are mapped. Both expire, since an engine may be restarted with other flags.
"""
