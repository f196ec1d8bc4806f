"""One turn: its journal, steps, transcript and state, on any `Store`."""
