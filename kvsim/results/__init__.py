"""What a replay found: totals, one row a request, and what the user should know about them."""
