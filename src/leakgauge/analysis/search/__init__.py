"""Find the place that meets the requirements and leaks least. Nothing here knows of studies."""
