"""How a command fails."""


class Problem(Exception):
    """Something for the user to put right. The text says how, and holds no secret."""
