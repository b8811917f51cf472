"""The nodes: `ais` receives live NMEA, and `ais-match` sets reports beside passages."""

from wakeline.nodes.ais.matcher import AisMatch
from wakeline.nodes.ais.source import AisSource

__all__ = ["AisMatch", "AisSource"]
