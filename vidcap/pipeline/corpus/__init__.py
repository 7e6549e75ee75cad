"""Join captions to clips."""
