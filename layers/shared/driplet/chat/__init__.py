"""The vocabulary, as data: what comes in, the parts of a reply, targets and their errors."""
