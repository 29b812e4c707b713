"""The loads of real deployments. Each scenario checks every answer, and returns what it measured as a sentence."""
