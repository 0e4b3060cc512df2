"""When a pending Workload is likely to start."""
