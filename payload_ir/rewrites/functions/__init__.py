"""Making functions and calls, and changing them."""
