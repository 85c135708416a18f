# On Bedrock, 18 parallel tool calls put the last entry out of reach. A second breakpoint finds it.
#   kvsim sweep configs/scenarios/look-back.yaml --out look-back
extends: ../provider.yaml
platform: bedrock
trace: one_breakpoint
sweep:
  trace: [one_breakpoint, two_breakpoints]
