"""What the proxy costs and what it survives. Run by `scripts/benchmark`; docs/performance.md has the figures."""
