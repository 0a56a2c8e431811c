"""A turn's way in: check it, read it, store it. Also conversations, transcripts and the app's own notes."""
