"""From a query, or a filter, to memories and turns."""
