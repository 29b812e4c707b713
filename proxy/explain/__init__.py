"""What the model would see: a request goes through the real pipeline, and its plan is described instead of sent."""
