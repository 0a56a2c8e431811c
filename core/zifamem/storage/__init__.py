"""The record, its migrations, and the cached working sets. All SQL lives here."""
