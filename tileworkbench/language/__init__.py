"""Plain data of the tile language: dtypes, modes, annotations, hints and signatures."""
