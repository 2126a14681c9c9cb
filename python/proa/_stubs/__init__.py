"""Type stubs for what the extension defines. `python -m proa._stubs` writes them."""
