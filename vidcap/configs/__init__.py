"""Typed settings: the training schema, its presets, the feature recipe and input limits."""
