# Eight vLLM workers with prefix caching in GPU memory alone: no TTL and no SSD.
# What does routing cost here? Compare with --set router=sticky and --set router=cache_aware.
rules: vllm
router: round_robin
tiers:
  vram: {capacity: 460800 tokens, ttl: never}
  ssd: null
