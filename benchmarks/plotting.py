"""The look that the benchmarks' plots share."""

OURS, OTHERS = "#0a6b80", "#a9b6bd"
# Text stays text, and the same figures give the same file.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "readproof", "font.size": 10}
