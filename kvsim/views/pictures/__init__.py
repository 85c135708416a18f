"""Pictures, each from one call. `kvsim.plot` lists them."""
