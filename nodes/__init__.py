"""One folder a stage. Stages share `messages` and `store`, and none imports another."""
