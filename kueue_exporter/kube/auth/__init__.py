"""Finding the cluster, and proving who we are to it."""
