"""`vlm-proxy demo`: real SmolVLM under `transformers serve`, asked directly and through the proxy."""
