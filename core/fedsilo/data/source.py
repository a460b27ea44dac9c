"""Where a hospital's data is, and what the hospital calls things."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, field_validator

COLUMNS = ("path", "label", "patient", "magnification", "split")


class DataSource(BaseModel):
    """A folder of images or a manifest, with the hospital's own column names and label words."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    path: Path = Field(description="A folder of images, or a CSV, TSV or xlsx manifest.")
    columns: dict[str, str] = Field(
        default={},
        description="The manifest's own header for any of path, label, patient, magnification "
        "and split, such as {patient: MRN}.",
    )
    labels: dict[str, str] = Field(
        default={},
        description="The job's class for each of the hospital's label words, such as "
        "{carcinoma: malignant}. An empty class makes those images unlabelled.",
    )

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        for name, header in columns.items():
            if name not in COLUMNS:
                raise ValueError(
                    f"{name!r} is not one of {', '.join(COLUMNS)}; "
                    "put that name first and the manifest's own header second"
                )
            if not header.strip():
                raise ValueError(f"the header for {name!r} is empty")
        return columns
