"""How a turn felt, and how feeling moves over time."""
