# Eight GPUs for a 70B model: more replicas or wider ones, and does the SSD still pay?
#   kvsim sweep configs/sweep-parallelism.yaml --out parallelism
model: llama-3.1-70b
gpu: h200
sweep:
  fleet:                    # any name that is not a setting: its keys vary together
    - {workers: 4, gpus_per_worker: 2}
    - {workers: 2, gpus_per_worker: 4}
    - {workers: 1, gpus_per_worker: 8}
  tiers.ssd: [null, {capacity: 2TB}]
