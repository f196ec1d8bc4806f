"""The AI responder and its tools."""
