"""The parts of `vlm-proxy demo`, which runs a real SmolVLM under `transformers serve`.

`servers` starts the engine and the proxy, `cases` holds requests that engines get wrong, and `show` sends each case to
both and prints the answers side by side.
"""
