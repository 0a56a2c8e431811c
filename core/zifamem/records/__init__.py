"""The plain data that every stage passes around."""
