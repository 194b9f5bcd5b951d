"""Every plot, table and HTML fragment. It draws plain data, so any result can show itself with it."""
