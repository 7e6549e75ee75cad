"""Tokens, vocabulary, metrics and output formats."""
