"""Text to vectors: the fixed local encoder, and the embedders that search can use."""
