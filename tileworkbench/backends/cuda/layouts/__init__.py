"""Which thread holds each element of a tile, and the facts and costs that decide it."""
