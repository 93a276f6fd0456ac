"""Data sets, fitting, scoring and export. Only `data`, `metrics` and `evaluation` work without torch."""
