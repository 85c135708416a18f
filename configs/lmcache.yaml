# vLLM with LMCache: every prompt is also written to host memory and a local disk, with no TTLs.
# LMCache keeps chunks of 256 tokens and leaves replies out. The sizes here are examples.
rules: {name: vllm, cache_output: false}
engine: {write_policy: write_through}
tiers:
  vram: {ttl: never}
  host: {capacity: 200GB, ttl: never}
  ssd: {capacity: 2TB, ttl: never}
