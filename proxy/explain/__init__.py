"""Shows what the model would see.

A request goes through the real pipeline, but its plan is described in a report and nothing is sent.
"""
