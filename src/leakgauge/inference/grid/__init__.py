"""The backend that lists every joint state of the variables."""
