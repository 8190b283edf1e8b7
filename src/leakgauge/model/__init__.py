"""What a study says: its parts, its expressions and its distribution families."""
