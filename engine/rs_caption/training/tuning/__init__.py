"""Teach a model new words and places from a few corrections."""
