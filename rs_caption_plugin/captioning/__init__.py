"""Captioning, as the dock and the Processing algorithms share it."""
