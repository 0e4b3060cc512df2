"""How much each Pod uses its GPUs, from the series of the vendors' exporters in Prometheus."""
