"""The public calls, which join the stages to the record."""
