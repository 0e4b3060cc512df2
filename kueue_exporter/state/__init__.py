"""The stores, a Snapshot of them, and what is remembered between evaluations."""
