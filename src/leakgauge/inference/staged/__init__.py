"""Puts a protocol with stages into a form that another backend follows."""
