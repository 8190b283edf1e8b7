"""What the questions return, and the forms in which it is shown."""
