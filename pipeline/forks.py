"""Moved."""

from wakeline.pipeline.system.resources import usable_cores as usable_cores
