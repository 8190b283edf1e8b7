"""Compile a study to arrays, then enumerate or draw outcomes, score them and reduce."""
