"""Whether a job would start, asked before it is submitted."""
