"""What a cell of a Jupyter notebook has that other cells lack. It is loaded only on demand."""
