"""One file for each question that users ask."""
