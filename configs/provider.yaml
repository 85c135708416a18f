# A provider's cache as its user sees it: one pool, with room for everything, under Anthropic's rules.
workers: 1
rules: {name: anthropic, breakpoint_ttl: 5m}
tiers:
  vram: {capacity: unlimited, ttl: 1h}
  ssd: null
