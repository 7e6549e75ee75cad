"""Read and write video. Needs no torch."""
