"""What a bot author works with: routing, and the context that a handler is given."""
