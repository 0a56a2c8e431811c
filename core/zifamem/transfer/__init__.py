"""Moving a user's data in and out as files."""
