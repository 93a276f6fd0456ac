"""The engine's environment and its processes."""
