"""Gathering what the cluster says now about a job and all that it depends on."""
