"""The sink: it gathers what the sensors say into contacts, and stores, publishes and hands on every result."""
