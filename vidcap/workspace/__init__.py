"""What the working folder holds. Needs no torch."""
