"""What is this prefix called? Cumulative hashes and the prefix tree. Knows no time and no tiers."""
