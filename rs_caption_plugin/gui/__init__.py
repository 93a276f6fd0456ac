"""The dock, and what it draws on the map."""
