"""Joins the rules to one worker's cache, and names the cause of every miss."""
