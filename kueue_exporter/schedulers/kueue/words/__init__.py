"""The sentences about Workloads. They are made only for those that someone asks about."""
