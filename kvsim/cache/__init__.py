"""Where does a block live now? Tiers, TTLs, capacity, pins and eviction.

A pure state machine: the time is an argument, and there is no I/O.
"""
