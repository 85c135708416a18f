"""How many bytes, and how long a step, for this model on these GPUs? Knows no requests."""
