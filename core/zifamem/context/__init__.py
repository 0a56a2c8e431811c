"""From memories to a prompt that fits a budget."""
