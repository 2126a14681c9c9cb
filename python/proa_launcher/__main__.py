"""`python -m proa_launcher` is the `proa` command."""

from proa_launcher.cli import main

raise SystemExit(main())
