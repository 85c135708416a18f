# A coding session that grows to 150,000 tokens in small steps reads over 99% of what it sends.
#   kvsim run configs/scenarios/long-session.yaml
extends: ../provider.yaml
trace: long_session
