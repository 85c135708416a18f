# A timestamp before the system prompt makes every request a miss. After the breakpoint it is harmless.
#   kvsim sweep configs/scenarios/timestamp.yaml --out timestamp
extends: ../provider.yaml
trace: timestamp_first
sweep:
  trace: [timestamp_first, timestamp_last]
