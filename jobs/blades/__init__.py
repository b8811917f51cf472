"""Training and judging blade models: on simulation, on a user's labels, and as the paper did."""
