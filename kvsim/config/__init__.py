"""Settings: read from YAML and the command line, checked once, and resolved to plain values."""
