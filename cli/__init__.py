"""The `wakeline` command. It parses arguments and prints, nothing else."""
