"""Archive jobs: split among cores or a cluster, put together in order, and resumed from the store."""
