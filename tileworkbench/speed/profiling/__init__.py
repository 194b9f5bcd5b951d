"""Where a kernel's time goes, and why. `profiles.py` has `tw.profile`."""
