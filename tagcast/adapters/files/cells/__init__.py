"""What one cell means: a number, a stamp, a quality or a heading's word."""
