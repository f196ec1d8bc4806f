"""One reader for each SDK's or agent framework's events. They go by shape and import none."""
