version: 1
extends: qwen2.5-vl
match: {names: heir}
floor_tokens: 514
