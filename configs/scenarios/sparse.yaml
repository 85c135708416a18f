# A request every 12 minutes: 5m always misses, 1h pays more once, and pings pay a little often.
#   kvsim sweep configs/scenarios/sparse.yaml --out sparse
extends: ../provider.yaml
trace: sparse
sweep:
  policy:
    - {trace: sparse, rules.breakpoint_ttl: 5m}
    - {trace: sparse, rules.breakpoint_ttl: 1h}
    - {trace: sparse_with_pings, rules.breakpoint_ttl: 5m}
