"""Which tracks are of one object. The answer is a function of the set of tracks alone."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, product

from wakeline.nodes.fusion.geometry import APART, SLACK_S, same_name, same_source
from wakeline.nodes.fusion.sensor_tracks import SensorTrack

# Of two possible owners, one wins where it fits for more than this many times as long as the other.
CLEAR = 2
# No contact grows longer than this, so that each can be forgotten in the end.
LONGEST_S = 12 * 3600

Fit = Callable[[SensorTrack, SensorTrack], float]
"""As `geometry.shared_s`."""
Links = Mapping["Group", Mapping["Group", float]]
"""For each group, the others that fit it, and for how long."""
Conflict = tuple[SensorTrack, SensorTrack, SensorTrack]
"""A track of a group that has two possible owners, and a track of each of those."""


@dataclass(eq=False)
class Group:
    """The tracks of one object, in order of their starts."""

    tracks: list[SensorTrack]
    could_be: list["Group"] = field(default_factory=list)
    """The groups that it may be one with."""
    unassigned: bool = False
    """Whether it is no object of its own, but a report that two objects could own."""

    @property
    def located(self) -> bool:
        return any(track.fixes for track in self.tracks)


def fitting_pairs(tracks: Iterable[SensorTrack], fit: Fit) -> Iterator[tuple[SensorTrack, SensorTrack]]:
    """The pairs that could be of one object, in a fixed order."""
    present: defaultdict[tuple[str, int | None], list[SensorTrack]] = defaultdict(list)
    for track in sorted(tracks, key=lambda track: track.key):
        if track.fixes or track.reach:
            own = track.sensor, track.passage.get("channel")
            for source, others in present.items():
                if source != own:
                    others[:] = [other for other in others if other.end + 2 * SLACK_S > track.start]
                    yield from ((other, track) for other in others if fit(other, track) > 0)
            present[own].append(track)


def associate(tracks: Iterable[SensorTrack], pairs: list[tuple[SensorTrack, SensorTrack]], fit: Fit) -> list[Group]:
    """Join tracks along those of the `pairs` that have no rival.

    The surest joins come first: position with position, then position with reach, then reach with reach.
    """
    owner = _with_continuations(tracks)
    conflicts: list[Conflict] = []
    for located in (2, 1, 0):  # how many of the two have positions of their own
        # A track that a surer round could not assign is not assigned by reach alone.
        excluded = set() if located else {track for conflict in conflicts for track in conflict}
        links: defaultdict[Group, dict[Group, float]] = defaultdict(dict)
        for a, b in pairs:
            one, other = owner[a], owner[b]
            if one is not other and one.located + other.located == located and not {a, b} & excluded:
                links[one][other] = links[other][one] = max(links[one].get(other, 0), fit(a, b))
        conflicts += _join(links, owner, fit)
    _mark_ambiguous([[owner[track] for track in conflict] for conflict in conflicts])
    return list(dict.fromkeys(owner.values()))


def _mark_ambiguous(conflicts: list[list[Group]]) -> None:
    """Fill in `could_be` and `unassigned`. Each conflict is a group and its two possible owners."""
    unresolved = [conflict for conflict in conflicts if len(set(conflict)) == 3]
    ambiguous = {group for group, _, _ in unresolved}
    for group, *owners in unresolved:
        for owner in owners:
            if owner not in group.could_be:
                group.could_be.append(owner)
                owner.could_be.append(group)
        one_report = len({(track.sensor, track.first_name) for track in group.tracks}) == 1
        if one_report and all(owner not in ambiguous or _vagueness(owner) < _vagueness(group) for owner in owners):
            group.unassigned = True


def _with_continuations(tracks: Iterable[SensorTrack]) -> dict[SensorTrack, Group]:
    """Each track's group: one of its own, or that of the passage that it carries on."""
    owner: dict[SensorTrack, Group] = {}
    latest: dict[tuple[str, str], Group] = {}
    for track in sorted(tracks, key=lambda track: track.key):
        name = track.sensor, track.first_name
        carries_on = track.first_name != track.name and name in latest
        if not carries_on or track.end - latest[name].tracks[0].start > LONGEST_S:
            latest[name] = Group([])
        latest[name].tracks.append(track)
        owner[track] = latest[name]
    return owner


def _join(links: Links, owner: dict[SensorTrack, Group], fit: Fit) -> list[Conflict]:
    """Merge the groups along each link that has no rival, the best fit first."""
    links = {
        group: {other: fit_s for other, fit_s in near.items() if not _apart(group, other, fit)}
        for group, near in links.items()
    }
    rivalries, barred = _rivalries(links, fit)
    standing = [
        (group.tracks[0], other.tracks[0], fit_s)
        for group, near in links.items()
        for other, fit_s in near.items()
        if (group, other) not in barred and (other, group) not in barred
    ]
    for a, b, _ in sorted(standing, key=lambda link: (-link[2], link[0].key, link[1].key)):
        if owner[a] is not owner[b] and not _apart(owner[a], owner[b], fit):
            tracks = sorted(owner[a].tracks + owner[b].tracks, key=lambda track: track.key)
            if max(track.end for track in tracks) - tracks[0].start <= LONGEST_S:
                owner.update(dict.fromkeys(tracks, Group(tracks)))
    return [(group.tracks[0], one.tracks[0], other.tracks[0]) for group, one, other in rivalries]


def _rivalries(links: Links, fit: Fit) -> tuple[list[tuple[Group, Group, Group]], set[tuple[Group, Group]]]:
    """Each group with two possible owners of which neither fits clearly better, and the links that must not be used."""
    rivalries = [
        (group, one, other)
        for group, near in links.items()
        for one, other in combinations(near, 2)
        # Two that are linked are not rivals. That test is cheap, and settles nearly all the channels of an array.
        if other not in links[one] and _rivals(group, one, other, fit)
    ]
    beaten = set()
    for group, *rivals in rivalries:
        weak, strong = sorted(rivals, key=links[group].__getitem__)
        if links[group][strong] > CLEAR * links[group][weak]:
            beaten |= {(group, weak), (weak, group)}
    undecided = [(group, one, other) for group, one, other in rivalries if not {(group, one), (group, other)} & beaten]
    return undecided, beaten | {(group, rival) for group, *rivals in undecided for rival in rivals}


def _apart(one: Group, other: Group, fit: Fit) -> bool:
    return any(fit(a, b) == APART for a, b in product(one.tracks, other.tracks))


def _rivals(group: Group, one: Group, other: Group, fit: Fit) -> bool:
    """Whether `group` can be the same object as `one` or as `other`, but not as both."""
    if _apart(one, other, fit):
        return True
    pairs = list(product(one.tracks, other.tracks))
    # Only a track with positions can show that two visits, one after the other, are of the same object.
    if group.located or any(same_name(*pair) for pair in pairs):
        return False
    return one.located or any(same_source(*pair) for pair in pairs)


def _vagueness(group: Group) -> tuple[float, str, int]:
    """Where two sensors or channels each saw two objects and cannot pair them, the less vague has the contacts."""
    return min(
        (0 if track.fixes or not track.reach else track.reach.radius_m, track.sensor, track.passage.get("channel", 0))
        for track in group.tracks
    )
