"""What a change to the queues would do: the evaluation of a changed Snapshot, beside that of today."""
