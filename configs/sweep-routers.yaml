# What does each router lose as the fleet grows? Three seeds give confidence intervals.
#   kvsim sweep configs/sweep-routers.yaml --out routers
trace: chat
sweep:
  workers: [2, 4, 8, 16]
  router: [sticky, cache_aware, least_loaded, round_robin]
  seed: {from: 1, to: 3}
