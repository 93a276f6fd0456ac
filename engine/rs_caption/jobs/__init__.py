"""Finds inputs, splits them into blocks, runs them here or on a cluster, and resumes."""
