"""Where the accelerators' time went, read back from Prometheus."""
