# OpenAI's classic rule, which Azure OpenAI follows too: from 1,024 tokens, in steps of 128.
#   kvsim run configs/scenarios/openai-steps.yaml
extends: ../provider.yaml
trace: shared_starts
rules: openai
pricing: {model: gpt-4o}
