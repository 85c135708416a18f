# A new system prompt makes every open conversation write its whole history again.
#   kvsim run configs/scenarios/deploy.yaml
extends: ../provider.yaml
trace: prompt_deploy
