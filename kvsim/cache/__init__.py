"""Where does a block live now, and why did it miss?

A pure state machine: the time is an argument, there is no I/O, and a listener is told of each move.
"""
