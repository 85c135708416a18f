"""A plain model of kvsim, one token and one engine step at a time.

It shares no logic with the package. A token is named by everything up to it, so a prompt is a
list of tokens and a tier is a dict.
"""
