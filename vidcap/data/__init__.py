"""Annotation readers, the feature store and batches."""
