"""The order search (BOSS, with the improvements of FLOP), and the methods built on it."""
