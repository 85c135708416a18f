# vLLM with LMCache: every prompt is also written to host memory and a local disk, with no TTLs.
# LMCache keeps chunks of 256 tokens and leaves replies to vLLM's own cache. The sizes are examples.
rules: vllm
engine: {write_policy: write_through, offload_replies: false}
tiers:
  vram: {ttl: never}
  host: {capacity: 200GB, ttl: never}
  ssd: {capacity: 2TB, ttl: never}
