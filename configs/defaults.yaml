# yaml-language-server: $schema=schema.json
# Every setting, at its default. A config file needs only those that it changes.
# On the command line, use dotted keys: kvsim run --set tiers.ssd.capacity=500GB

trace:                      # `trace: NAME` is short for `trace: {source: NAME}`
  source: coding_agent      # a file, or a generated workload: coding_agent, chat, document_qa
  block_tokens: null        # the tokens that each of a trace's ids names; null is 512 for Mooncake
  rate: 1.0                 # requests arrive this many times faster, and pauses shrink with it
  scale: 1.0                # this many times the sessions; copies share nothing
  loop: open                # closed: a turn starts its think time after the one before ends
  # For generated workloads only. null is the workload's own value, listed in docs/traces.md.
  sessions: null
  duration: null            # sessions start at random within this time
  system_tokens: null       # the system prompt that all sessions share
  session_ids: null         # false hides them from the router
seed: 0                     # for generated workloads and the random router
warmup: 0s                  # requests that arrive before this fill the cache but are not counted

model: llama-3.1-8b         # another preset; or a config.json, its folder or its hub name
kv_dtype: auto              # the model's own; or bf16, fp16, fp32, fp8
gpu: h100                   # another preset; or a file from `kvsim calibrate`
workers: 8                  # model replicas, each with its own cache
gpus_per_worker: 1          # tensor parallelism
link_bandwidth: null        # for its all-reduces; null is the GPU's own, or the calibration's
gpu_hourly_usd: null        # null is the preset's assumed rent
timing: engine              # instant: no service time, hit rates only
tensors: none               # real: the store carries out every move; model: with the model's own KV
devices: auto               # for real tensors: every GPU, or else the CPU; or [cuda:0, cuda:1]

eviction:                   # `eviction: NAME` is short for `eviction: {name: NAME}`
  name: lru                 # likely_reuse; or FILE.py:Class
  options: {}               # keywords for your class

router:                     # `router: NAME` is short for `router: {name: NAME}`
  name: sticky              # round_robin, random, least_loaded, cache_aware, approximate, soonest;
                            # or FILE.py:Class
  options: {}               # keywords for your class
  ttl: never                # sticky: how long it remembers an idle session
  load_weight: 0.1          # cache_aware: a token in progress, against a token to compute

rules:                      # `rules: NAME` is short for `rules: {name: NAME}`
  name: two-tier            # anthropic, openai, vllm
  model: null               # the provider's model, for requests that name none
  # null is the rule set's own value, listed in docs/rules.md.
  minimum: null             # the shortest cacheable prefix, in tokens
  step: null                # openai, vllm: hits are multiples of this many tokens
  lookback: null            # positions that a breakpoint searches, itself included
  positions: null           # what a position is: blocks, tool_runs, turns
  position_tokens: null     # a position, on a trace of token blocks
  automatic: null           # true: put a breakpoint on every request's last block
  breakpoint_ttl: null      # the TTL of a breakpoint that has none of its own
  cache_output: null        # true: keep a reply's KV for the next turn

engine:
  max_batch_tokens: 8192    # tokens in one step; longer prefills are chunked
  max_sequences: 256        # requests admitted at once
  page_tokens: 16           # the unit of KV memory
  load: always              # if_sooner: compute a hit in a lower tier if that ends first
  overlap_loads: false      # true: load layer by layer, while the prefill runs
  write_policy: write_back  # write_through: spill at once; second_use: once it has been read
  offload_replies: true     # false: a reply's KV stays in VRAM until a prompt sends it back
  offload_every_copy: false # true: lower tiers store each GPU's copy of KV that GPUs replicate

# vram comes first, then the others from the fastest to read. `ssd: null` removes a tier.
# Any other name adds one, which needs a capacity and otherwise starts with the SSD's values.
# Tiers named host, dram, ram or cpu start with 25GB/s each way and 10us instead.
tiers:
  vram:
    capacity: auto          # the GPUs' memory less weights and working space
    ttl: 5m                 # since a block's last use; or never
    read_bandwidth: unlimited   # these three apply to transfers; a hit in vram is free
    write_bandwidth: unlimited
    latency: 0s
    shared_by: 1
    spill_watermark: 0.5    # spill ahead once unspilled and running KV fill this share
  ssd:
    capacity: 2TB           # of one device: bytes (56GiB), tokens (460800 tokens), or unlimited
    ttl: 1h
    read_bandwidth: 6GB/s
    write_bandwidth: 3GB/s
    latency: 100us
    shared_by: 1            # workers that share one device: its contents, capacity and bandwidth
    spill_watermark: 0.5    # matters only with another tier below
    usd_per_gb_month: 0.08  # an assumed rent; 2.5 for host memory
    endurance: 3.0          # how many times a day the drive may be written in full
    path: null              # for real tensors: where its files go; null is your cache folder
    calibration: null       # a file from `kvsim calibrate`; `ssd: FILE` is short for this

targets:                    # for `kvsim plan`
  hit_rate: null
  ttft_p99: null

platform: auto              # for prices and caching rules: anthropic, bedrock, vertex, openai, azure
pricing:                    # each request's model is priced from the list that ships with kvsim
  model: null               # for requests that name none; null is an assumed $3 in and $15 out
  discount: 0.0             # a share, off every price
  input: null               # your own dollars for a million tokens, in place of the list's
  written: null             # with `input`, null is 1.25 times that
  written_1h: null          # 2 times
  read: null                # 0.1 times
  output: null              # 5 times
  models: []                # the same for one model each: [{name: my-model, input: 1, output: 4}]

csv:                        # for a CSV of usage; docs/logs.md has the headers that are known
  input_includes_cached: null
  day_first: null           # for dates such as 01/02/2026
  decimal_comma: null       # for times such as 1,060
  time_unit: null           # of times that are numbers: s, ms, us, ns
  ignore: []                # columns of token counts that others include already
  columns: {timestamp: null, input: null, output: null, read: null, written: null, written_5m: null,
            written_1h: null, model: null, session: null, workspace: null, requests: null}
