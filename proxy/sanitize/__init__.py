"""The decisions. Every stage is a pure function of a `Plan`; `pipeline.py` lists them in order."""
