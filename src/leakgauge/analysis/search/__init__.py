"""Find the place that meets the requirements and leaks least. Nothing here knows what a study is."""
