"""Questions that are answered by evaluating a changed Snapshot."""
