"""Learns what images cost a model by asking its engine.

A *probe* is a prompt with a blank image, and a *meter* is a way to have its tokens counted. A *survey* holds the costs
that the probes found. `candidates` proposes the geometries that explain a survey, and `fitting` probes further until
one is left and has been verified. `ImageCosts` runs all that in the background, and again when replies disagree.
"""
