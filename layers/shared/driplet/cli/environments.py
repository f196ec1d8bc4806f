"""The environments of samconfig.toml, each of which is a stack of its own."""

DEFAULT_ENV = "default"
