"""The rules of sync and forgetting, as an oracle that knows only what the operator did.

It has no stamps, ranks or hashes. It knows which commands came before which, and says of any copy
of an entry which values its fields may have, and whether it must be gone or must stay. With true
clocks that leaves one value for each field. With wrong clocks, of two changes that have not met,
either may count as the later.
"""

from typing import NamedTuple, Optional


class When(NamedTuple):
    """One command. `past` has a bit for each command that is surely earlier."""

    number: int
    past: int

    def before(self, other):
        return bool(other.past >> self.number & 1)


# When an import's fields are set. Any change comes after it, on whichever machine.
IMPORT = When(0, 0)


class Words(NamedTuple):
    text: str
    quote: str
    source: Optional[str]


class Change(NamedTuple):
    """A value that a command gave to a field. Words also say when they were approved."""

    value: object
    when: When
    approval: Optional[When] = None
    source_given: When = IMPORT

    def beats(self, other):
        """The later change wins, but words that were approved outrank any that were not."""
        if bool(self.approval) != bool(other.approval):
            return bool(self.approval)
        if self.when == other.when and self.approval:
            return other.approval.before(self.approval)
        return other.when.before(self.when)


def winners(ones, others):
    """Each side has the changes that its field may hold. A side that is empty has no say."""
    if ones == others or not (ones and others):
        return ones or others
    return frozenset(
        change
        for side, rivals in ((ones, others), (others, ones))
        for change in side
        if not all(rival.beats(change) for rival in rivals)
    )


class Copy(NamedTuple):
    """What one store, file or backup knows of one entry."""

    fields: dict
    stored: frozenset  # When it was typed or imported.
    kept: frozenset = frozenset()  # When it was approved or renewed.
    was_rejected: bool = False
    flagged: bool = False

    def __getitem__(self, name):
        return next(iter(self.fields[name])).value

    @property
    def is_withheld(self):
        return self.flagged and not self["shared"]

    def having(self, **fields):
        return self._replace(fields={**self.fields, **fields})

    def merged(self, other):
        return Copy(
            {name: winners(self.fields[name], other.fields[name]) for name in self.fields},
            self.stored | other.stored,
            self.kept | other.kept,
            self.was_rejected or other.was_rejected,
            self.flagged or other.flagged,
        )


def never_later(moments, others):
    return all(any(one == other or one.before(other) for other in others) for one in moments)


def surely_later(moments, others):
    return any(all(other.before(one) for other in others) for one in moments)


class Grave(NamedTuple):
    """An entry that was erased, as it then was. A change to one of `unless` elsewhere spares it."""

    uid: str
    copy: Copy
    unless: tuple = ()
    is_sure: bool = True

    def takes(self, copy, *, surely):
        if surely:
            return self.is_sure and all(self.is_unchanged(copy, name) for name in self.unless)
        return not any(self.is_changed(copy, name) for name in self.unless)

    def is_unchanged(self, copy, name):
        if name == "kept":
            is_newly_rejected = copy.was_rejected and not self.copy.was_rejected
            return never_later(copy.kept, self.copy.kept) and not is_newly_rejected
        pairs = ((new, old) for new in copy.fields[name] for old in self.copy.fields[name])
        return all(new == old or old.beats(new) for new, old in pairs)

    def is_changed(self, copy, name):
        if name == "kept":
            return surely_later(copy.kept, self.copy.kept)
        if name == "written":
            olds, news = self.copy.fields["words"], copy.fields["words"]
            return all(old.when.before(new.when) for new in news for old in olds)
        return all(new.beats(old) for new in copy.fields[name] for old in self.copy.fields[name])


class Forget(NamedTuple):
    """What a forget says of the entries that it did not choose, and of imports."""

    when: When
    texts: frozenset  # Those of the chosen entries. No copy that nobody approved may keep one.
    twins: frozenset  # Texts with their scope. Not even an approved copy may keep one.
    source: Optional[str]
    # The same, for all that the store may still have had of earlier wordings and in snapshots.
    possible_texts: frozenset
    possible_twins: frozenset
    is_sure: bool = True

    def takes(self, copy, *, surely, is_lifted):
        """It spares what the operator typed or approved later, or imported after `unblock`."""

        def is_older(*moments):
            if surely:
                return all(moment.before(self.when) for moment in moments)
            return not any(self.when.before(moment) for moment in moments)

        def hits(words, scope):
            text, _, source = words.value
            if source and source == self.source and is_older(words.source_given):
                return True
            if not words.approval:
                return text in texts and is_older(words.when)
            return (text, scope.value) in twins and is_older(words.approval, scope.when)

        texts = self.texts if surely else self.possible_texts
        twins = self.twins if surely else self.possible_twins
        if (surely and not self.is_sure) or (is_lifted and not is_older(*copy.stored)):
            return False
        pairs = ((w, s) for w in copy.fields["words"] for s in copy.fields["scope"])
        return (all if surely else any)(hits(*pair) for pair in pairs)


class Unblock(NamedTuple):
    when: When
    lifted: frozenset  # When each forget was made that its store had heard of.


class Knowledge(NamedTuple):
    """All that one store, file or backup holds. Nothing in it is ever changed in place."""

    copies: dict
    graves: tuple = ()
    forgets: frozenset = frozenset()
    unblocks: frozenset = frozenset()

    def told_of(self, other):
        """With what the other knows to be forgotten."""
        known = set(map(id, self.graves))
        graves = self.graves + tuple(grave for grave in other.graves if id(grave) not in known)
        return Knowledge(
            self.copies, graves, self.forgets | other.forgets, self.unblocks | other.unblocks
        )

    def as_hearsay(self):
        """For a store that may or may not have been told of it."""
        return Knowledge(
            {},
            tuple(grave._replace(is_sure=False) for grave in self.graves),
            frozenset(forget._replace(is_sure=False) for forget in self.forgets),
            frozenset(unblock._replace(lifted=frozenset()) for unblock in self.unblocks),
        )

    def may_be_lifted(self, forget):
        return not all(unblock.when.before(forget.when) for unblock in self.unblocks)

    def is_lifted(self, forget):
        return any(forget.when in unblock.lifted for unblock in self.unblocks)

    def takes(self, uid, copy, *, surely):
        """Whether the copy must be gone or, without `surely`, whether it may be."""
        if any(grave.takes(copy, surely=surely) for grave in self.graves if grave.uid == uid):
            return True
        is_lifted = self.may_be_lifted if surely else self.is_lifted
        return any(f.takes(copy, surely=surely, is_lifted=is_lifted(f)) for f in self.forgets)
