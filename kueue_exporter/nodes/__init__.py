"""What Kubernetes itself says: Pods, Nodes, Events, Jobs, and why a Pod does not run."""
