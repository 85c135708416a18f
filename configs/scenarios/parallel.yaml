# Ten requests at once all pay to write. After one that warms the cache, they all read.
#   kvsim sweep configs/scenarios/parallel.yaml --out parallel
extends: ../provider.yaml
trace: cold_fan_out
sweep:
  trace: [cold_fan_out, warmed_fan_out]
