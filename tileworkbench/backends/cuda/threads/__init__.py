"""From tiles with layouts to thread IR: the program of one thread, on its registers."""
