# vLLM alone: prefix caching in whatever VRAM is free, with no TTL and nothing below it.
rules: vllm
tiers:
  vram: {ttl: never}
  ssd: null
