"""Data sets, fitting, scoring and export. Only `datasets`, `metrics` and `evaluation` work without torch."""
