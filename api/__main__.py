"""`python -m wakeline`."""

from wakeline.cli.main import main

main()
