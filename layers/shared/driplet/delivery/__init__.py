"""A reply's way to a chat."""
