# How much SSD does each worker need? Add --trace with a trace of your own.
#   kvsim sweep configs/sweep-ssd-size.yaml --out ssd-size
#   kvsim report ssd-size
sweep:
  tiers.ssd.capacity: {from: 8GB, to: 4096GB, factor: 2}
