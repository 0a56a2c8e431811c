"""The record: its transactions, vectors and migrations, and the cached working sets. All SQL lives here."""
