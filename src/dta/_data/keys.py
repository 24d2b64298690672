"""The names of the slots that results occupy."""

from dataclasses import dataclass

#: Raise this when a stored result changes in a way that an older reader would misread.
FORMAT_VERSION = 2

COLUMNS = ("status", "partner", "cost", "confidence", "support")


@dataclass(frozen=True)
class Keys:
    """The slot names of the result that `.uns[key]` describes."""

    key: str

    def coupling(self, pair: tuple[int, int] = (0, 1)) -> str:
        """In the global `.obsp`: between the modalities at two positions."""
        return f"{self.key}_coupling" + ("" if pair == (0, 1) else f"_{pair_name(pair)}")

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

    @property
    def map(self) -> str:
        """In `.obsm` of a reference's modalities and of mapped cells: the place on a two-dimensional map."""
        return f"{self.key}_map"

    @property
    def imputed(self) -> str:
        """In `.obsm` of mapped cells: the features that the reference holds."""
        return f"{self.key}_imputed"

    def column(self, name: str, other: str | None = None) -> str:
        """In a modality's `.obs`: one of `COLUMNS`, or among three or more modalities that towards one `other`."""
        return f"{self.key}_{name}" + ("" if other is None else f"_{other}")


def pair_name(pair: tuple[int, int]) -> str:
    """Name two modalities by their positions, counted from 1."""
    return f"{pair[0] + 1}_{pair[1] + 1}"
