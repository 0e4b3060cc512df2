"""Kueue: Workloads, their queues, and why they wait."""
