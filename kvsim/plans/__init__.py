"""How large must each tier be, and how long its TTL?"""
