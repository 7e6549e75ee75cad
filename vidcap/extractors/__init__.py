"""Image models that turn decoded frames into features and shot boundaries, and the runtimes that run them."""
