# Two workspaces never share a cache, so each pays to write the same prompt.
#   kvsim sweep configs/scenarios/workspaces.yaml --out workspaces
extends: ../provider.yaml
trace: two_workspaces
sweep:
  trace: [two_workspaces, one_workspace]
