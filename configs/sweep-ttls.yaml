# How long should each tier keep an idle prompt?
#   kvsim sweep configs/sweep-ttls.yaml --out ttls
sweep:
  tiers.ssd.ttl: [5m, 15m, 30m, 1h, 2h, 4h]
  tiers.vram.ttl: [1m, 5m, never]
