"""`ZifaMemory`'s methods, by topic. Each checks its arguments and hands on."""
