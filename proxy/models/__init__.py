"""What the proxy knows of a model: its family's profile, corrected by the model's own files."""
