"""Work done off the reply's path: the worker, late embedding, and outside indexes."""
