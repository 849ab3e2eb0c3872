"""`python -m mpimap`."""

from mpimap.frontends.cli.main import main

raise SystemExit(main())
