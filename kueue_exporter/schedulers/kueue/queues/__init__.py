"""ClusterQueues, LocalQueues and Cohorts, and what they mean for a Workload."""
