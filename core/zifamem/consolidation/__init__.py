"""What is built from many records over time: merges, roll-ups, patterns, summaries and threads."""
