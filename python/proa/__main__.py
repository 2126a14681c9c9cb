"""`python -m proa` is the `proa` command."""

from proa_launcher.cli import main

raise SystemExit(main())
