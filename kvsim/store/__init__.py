"""Where are the bytes? KV tensors in GPU memory, host memory and SSD files.

`KVStore` is the library. The rest carries out the cache's moves, and has no policy of its own.
"""

from kvsim.errors import needs_extra

with needs_extra("torch"):
    from kvsim.store.layout import Layout
    from kvsim.store.library import Hit, KVStore, Match

__all__ = ["Hit", "KVStore", "Layout", "Match"]
