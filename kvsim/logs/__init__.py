"""Reads the logs of API clients and gateways as calls: counters and structure, never text."""
