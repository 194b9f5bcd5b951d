"""The passes that prepare Tile IR for threads. What they leave is still a program on whole tiles."""
