"""The stages, from a video file to a sentence."""
