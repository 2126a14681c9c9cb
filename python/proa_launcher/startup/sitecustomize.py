"""Installs the alias at start-up, then gives way to the sitecustomize that this one hides.

Any Python at all may inherit this file through PYTHONPATH, so it keeps to the oldest syntax.
"""

import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]

if os.environ.get("PROA_ALIAS") == "1":
    try:
        from proa_launcher.alias import install_here
    except (ImportError, SyntaxError):
        pass  # This Python has no proa, and keeps whatever paddle it has.
    else:
        install_here()

# With no other sitecustomize this raises the ImportError that `site` expects in that case.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
