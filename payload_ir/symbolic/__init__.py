"""Constants and index arithmetic: from SSA values to numbers and sums, and back."""
