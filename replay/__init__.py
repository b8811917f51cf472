"""What feeds a graph that is not live: recording, playback and simulators."""
