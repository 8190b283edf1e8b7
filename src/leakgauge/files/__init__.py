"""Study files, tables and spectra, read into plain values; and files written whole."""
