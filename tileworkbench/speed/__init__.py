"""How fast a kernel is: timings, sweeps, the search for settings, and profiles.

Import the modules themselves: `ct.tune` needs `search` and `timer`, and must not load torch with the rest.
"""
