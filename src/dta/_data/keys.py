"""The names of the slots that results occupy."""

from dataclasses import dataclass

#: Raise this when a stored result changes in a way that an older reader would misread.
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Keys:
    """The slot names of the result that `.uns[key]` describes."""

    key: str

    @property
    def coupling(self) -> str:
        """In the global `.obsp`."""
        return f"{self.key}_coupling"

    @property
    def embedding(self) -> str:
        """In the global `.obsm` and each modality's."""
        return f"X_{self.key}"

    def projection(self, other: str) -> str:
        """In a modality's `.obsm`: its cells in the representation of the modality `other`."""
        return f"X_{self.key}_{other}"

    @property
    def points(self) -> str:
        """In a modality's `.obsm`: the representation that was aligned."""
        return f"{self.key}_rep"

    @property
    def uncorrected(self) -> str:
        """In a modality's `.obsm`: the representation before its batches were corrected, if they were."""
        return f"{self.key}_rep_uncorrected"

    @property
    def checksum(self) -> str:
        """In a modality's `.obsm`: ties each row to its cell's name and to the run that wrote it."""
        return f"{self.key}_checksum"

    @property
    def corrected(self) -> str:
        """In an integrated AnnData's `.layers`, and in its `.var` to mark the features that were corrected."""
        return f"{self.key}_corrected"

    def column(self, name: str) -> str:
        """In a modality's `.obs`: one of `COLUMNS`."""
        return f"{self.key}_{name}"


COLUMNS = ("status", "partner", "cost", "confidence")
