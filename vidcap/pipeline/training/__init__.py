"""Take a run to its last epoch."""
