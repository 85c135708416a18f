# Llama-3.1-8B's KV through one H100's memory and 40 GB of SSD. Needs the torch extra.
#   kvsim calibrate --disk /mnt/nvme --out box.json
#   kvsim run configs/live-h100.yaml --set tiers.ssd=box.json
trace: {source: coding_agent, sessions: 40, duration: 2h}
model: llama-3.1-8b
gpu: h100
workers: 1
tensors: real
tiers:
  vram: {capacity: auto}
  ssd: {capacity: 40GB}
