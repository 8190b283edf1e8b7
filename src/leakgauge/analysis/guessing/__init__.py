"""What `guess` is made of."""
