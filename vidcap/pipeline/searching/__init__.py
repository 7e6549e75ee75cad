"""Find moments by their frames, their descriptions and their files' names."""
