"""The colours of every plot and HTML fragment."""

import colorsys

INK, CAPTION, GREY, GRID, BLANK = "#24292f", "#57606a", "#8a9199", "#e6e9ec", "#f4f6f8"
GREEN, AMBER, RED = "#1f883d", "#b06f00", "#d1242f"
"""Passed, suspect and failed. Mid tones, which carry white text and read on light and dark pages."""
GOLD, WINE = "#f2b134", "#5c0a3c"
UNDEFINED, NAN = "#b8bec5", "#ff00c8"

OURS, ORANGE, PURPLE = "#1f6fb5", "#e08a1e", "#8e5bb5"
SERIES = (OURS, ORANGE, "#2a9d8f", PURPLE, "#a9714b", "#c9569b", "#6b7f1f")
BLUES = ("#d5e5f5", "#a1c5e8", "#5b9bd5", "#14508a")
"""From light to dark."""

LANES = tuple(
    "#" + bytes(round(255 * part) for part in colorsys.hls_to_rgb(lane / 35, 0.8 - lane % 2 / 9, 0.7)).hex()
    for lane in range(32)
)
"""The lanes of a warp, round the colour wheel. They are light, and neighbours differ in shade."""
