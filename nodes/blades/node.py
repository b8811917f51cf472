"""The `blades` node."""

from collections.abc import Iterator
from dataclasses import replace

from wakeline.nodes.blades.settings import BladesSettings
from wakeline.nodes.messages.acoustic import Passage
from wakeline.pipeline.node import Node


class Blades(Node):
    """Reads each passage's shaft rate and blade count from the spectrum of all that has been heard of it."""

    accepts = (Passage,)
    emits = (Passage,)
    by_channel = True
    preload = ("wakeline.numerics.jit",)
    settings: BladesSettings

    @classmethod
    def memory_s(cls, settings: BladesSettings) -> float:
        return 0.0

    def __init__(self, settings: BladesSettings) -> None:
        from wakeline.nodes.blades.model import Model

        super().__init__(settings)
        self.model = Model.load(settings.model)

    def step(self, message: Passage) -> Iterator[Passage]:
        from wakeline.nodes.blades.model import VARIANCES
        from wakeline.nodes.blades.shafts import find_shafts

        if message.spectrum is None:
            yield message
            return
        shafts = find_shafts(message.spectrum, message.step_hz, line_hz=message.line_hz)
        variances = None if message.features is None else message.features[VARIANCES].tolist()
        reading = self.model.read(shafts, self.settings, variances, [tone.hz for tone in message.tones])
        yield replace(message, **reading._asdict())
