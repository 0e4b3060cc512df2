"""Kueue's admission step: which pending Workloads get quota, and at whose cost."""
