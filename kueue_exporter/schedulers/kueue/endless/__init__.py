"""Waits for quota that do not end by themselves."""
