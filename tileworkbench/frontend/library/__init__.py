"""The functions and methods of the language. Each declares its signature, manual and typing rules once."""
