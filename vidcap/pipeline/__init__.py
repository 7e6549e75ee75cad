"""The stages, the working folder and checkpoints."""
