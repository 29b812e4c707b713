# This serves models without a profile. Its cost is a guess, so images may be shrunk by it but are never refused on it.
version: 1
title: Any other model
geometry: {scheme: cells, patch: 14, merge: 2, min_pixels: 3136, max_pixels: 12845056}
floor_tokens: 258
