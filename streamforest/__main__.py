"""`python -m streamforest`."""

from streamforest.cli.main import main

main(prog_name="streamforest")
