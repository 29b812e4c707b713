"""Measures what the proxy costs and what it survives. `scripts/benchmark` runs it; docs/performance.md has the figures.

The `Harness` starts the proxy in front of a mock engine. Each request, a `Question`, carries a `Script` that tells the
mock engine how to answer, so the `Client` can check every answer. Each module in `parts` measures one thing, and yields
its results as tables.
"""
