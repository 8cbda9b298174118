"""Running a schedule on a payload."""
