"""How one memory bears on another: the same, replaced or retracted. Also what feedback does to it."""
