"""One folder a stage. Stages share `messages` and the modules beside this file, never each other's internals."""
