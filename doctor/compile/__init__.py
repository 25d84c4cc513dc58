"""Building one source under a plan, through the cache."""
