"""The outside world: audio files, recorders' clocks, tables, times, addresses, the sensors file and model files."""
