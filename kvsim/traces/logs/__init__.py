"""The calls in a log of an API client or gateway: counters and structure, never text."""
