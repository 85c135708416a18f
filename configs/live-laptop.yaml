# Real tensors through VRAM and SSD files, in 1 GB of memory and 3 GB of disk. Needs the torch extra.
#   kvsim run configs/live-laptop.yaml
# With the transformers extra, `--set tensors=model` computes the KV with the real model.
trace: {source: chat, sessions: 60, duration: 1h}
model: smollm2-135m
workers: 1
tensors: real
tiers:
  vram: {capacity: 512MB}
  ssd: {capacity: 3GB}
