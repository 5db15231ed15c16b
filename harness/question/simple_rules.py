"""The names of the rules that a baseline of series chooses among, as its parameter `rule`."""

CONSTANT, SEASONAL_NAIVE, NAIVE = "constant", "seasonal naive", "naive"
