"""Making the ops that many rewrites need."""
