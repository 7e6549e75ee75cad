"""Speak descriptions, and mix them into a film's sound."""
