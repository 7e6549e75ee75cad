"""From a file to timed frames to features."""
