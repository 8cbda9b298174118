"""Finding good schedules: a first suggestion, and a search by measuring."""
