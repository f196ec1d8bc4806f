"""Reads whatever a bot streams from as the parts of a reply."""
