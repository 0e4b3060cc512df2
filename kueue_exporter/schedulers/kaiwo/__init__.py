"""Kaiwo: the status of a KaiwoQueueConfig, what it lists that the cluster lacks, and why it fails."""
