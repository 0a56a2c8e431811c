"""Chroma and Qdrant as ZifaMem's vector index. Name one with `vectors=`, or build it around your own client."""
