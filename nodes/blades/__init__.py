"""The propeller: shaft rate and blade count, read together from a DEMON spectrum."""
