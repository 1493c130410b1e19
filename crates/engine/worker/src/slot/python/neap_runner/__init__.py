"""What a slot runs in its Python interpreter."""
