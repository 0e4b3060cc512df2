"""One package for each scheduler. They do not import one another."""
