"""Reading one Workload. Nothing here looks at a clock or at another object."""
