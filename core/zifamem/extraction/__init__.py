"""From a turn to the claims in it."""
