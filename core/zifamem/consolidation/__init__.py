"""How memories relate to each other, and what is built from several of them."""
