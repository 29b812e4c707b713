"""What the proxy knows about a model, apart from any engine.

A *profile* is a YAML file that describes one *family* of models: its image placeholder, its turn tokens, the forms in
which it writes coordinates, and its *geometry*, which computes how many tokens an image of a given size costs. The
*model files* are the model's own config, processor and tokenizer files. They select the profile and correct its
numbers, and they supply the *chat template* and the tokenizer with which the proxy counts text.

`proxy.discovery` combines all of this with what the engine tells.
"""
