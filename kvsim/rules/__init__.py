"""Which part of a prompt may be read or written? Knows no bytes and no workers."""
