"""From a query to ranked memories and turns."""
