"""Live sound: pipes, sockets, streams, sound cards and growing folders."""
