"""KAI Scheduler: why PodGroups wait, broken Queue trees, and the health of its operator and webhooks."""
