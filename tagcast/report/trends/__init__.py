"""A sensor's ticks over time: thinned for drawing, cut into episodes, and named by the plant's clock."""
