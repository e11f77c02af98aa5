"""A TCP connection's windows as a middlebox tracks them, and segments that probe their bounds."""

SIDES = ("forward", "reply")
LEAST_ACK_LAG = 66000


class Conversation:
    """Its numbers are unbounded, and start just before the wire's wrap around."""

    def __init__(self, chance, *, is_loose=False):
        self._chance, self._is_loose = chance, is_loose
        self.scales = [chance.choice([0, 1]), 7]
        self._end = [2**32 - 20_000, 2**31 - 20_000]
        self._ack = self._end[::-1]
        self._edge = [ack + 3000 for ack in self._ack]
        self._window = [3000, 3000]

    @property
    def numbers(self):
        """By the names of the flow header."""
        parts = {"end": self._end, "ack": self._ack, "edge": self._edge, "window": self._window}
        return {
            f"{side}_{name}": both[direction] % 2**32
            for name, both in parts.items()
            for direction, side in enumerate(SIDES)
        }

    def _bounds(self, own, size):
        """The first and last sequence number, and acknowledgement, that are within the windows."""
        peer = 1 - own
        seqs = self._end[own] - self._window[peer] - size, self._edge[peer]
        return seqs, (self._end[peer] - max(self._window[own], LEAST_ACK_LAG), self._end[peer])

    def next_segment(self, sizes=(0, 6, 1000)):
        """Its direction, the size of its payload, and its header's fields."""
        chance = self._chance
        own, size = chance.getrandbits(1), chance.choice(sizes)

        def near(bounds, usual):
            if chance.random() < 0.6:
                return usual
            return chance.choice(bounds) + chance.choice([-1, 0, 0, 1])

        seqs, acks = self._bounds(own, size)
        seq, ack = near(seqs, min(self._end[own], seqs[1])), near(acks, acks[1])
        self._offered = seq, ack
        window = chance.choice([0, 1, 20, 300, 300, chance.randrange(2000)])
        options = chance.choice([[], [("Timestamp", (1, 2))]]) if size else []
        return (
            own,
            size,
            {"seq": seq % 2**32, "ack": ack % 2**32, "window": window, "options": options},
        )

    def follow(self, own, size, fields):
        """Whether that segment passes."""
        (seq, ack), (seqs, acks) = self._offered, self._bounds(own, size)
        if self._is_loose:
            self._end[own], self._ack[own] = seq + size, ack
        elif seqs[0] <= seq <= seqs[1] and acks[0] <= ack <= acks[1]:
            self._end[own] = max(self._end[own], seq + size)
            self._ack[own] = max(self._ack[own], ack)
        else:
            return False
        window = fields["window"] << self.scales[own] or 1
        self._edge[own] = max(self._edge[own], ack + window)
        self._window[own] = max(self._window[own], window)
        return True
