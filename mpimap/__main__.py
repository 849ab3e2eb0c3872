"""`python -m mpimap`."""

from mpimap.frontends.cli import main

raise SystemExit(main())
