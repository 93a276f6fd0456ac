"""Searching a vector layer, as the dock, the locator and Processing share it."""
