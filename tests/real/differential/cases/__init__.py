"""The corpus, one file for each group of routes. An engine's test class inherits the groups that it can serve."""
