"""What a schedule did, for people: in the terminal and as a page."""
