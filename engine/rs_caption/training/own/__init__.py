"""Train any method on any captioned images."""
