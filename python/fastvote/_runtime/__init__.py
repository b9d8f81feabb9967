"""A compiled model, and X as the extension holds it. It imports only NumPy."""
