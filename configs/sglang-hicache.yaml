# SGLang with HiCache: host memory of about twice the VRAM, and storage that all workers share.
# Its write policies are write_through, write_back and, for write_through_selective, second_use.
rules: vllm
router: approximate
engine: {page_tokens: 64, write_policy: write_through, overlap_loads: true}
tiers:
  vram: {ttl: never}
  host: {capacity: 120GB, ttl: never}
  ssd: {capacity: 16TB, ttl: never, shared_by: 8, read_bandwidth: 20GB/s, write_bandwidth: 10GB/s}
