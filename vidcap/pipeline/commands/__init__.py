"""One module for each thing that a user asks for. A command may call another."""
