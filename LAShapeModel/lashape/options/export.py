"""The options of `export`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from lashape.exporters.registry import EXPORTER_CLASS_PATHS
from lashape.options.declaration import Option, OptionKind, Options
from lashape.options.shared import Series
from lashape.runtime.atomic import PathLike

if TYPE_CHECKING:
    from lashape.ablation.lesion_plan import Plan
    from lashape.anatomy.atrium import Atrium
    from lashape.model.atrial_model import ModelSource
    from lashape.model.patient_fit import Fit

# The options that a format refuses unless its exporter lists them in `accepted_options`.
FORMAT_SPECIFIC_OPTIONS = ("edge_length", "extension", "lesion_width", "fibres", "map", "image", "series")
# Guards against filling a disk by mistake.
_MESH_COUNT_LIMITS = (0, 10_000)
# The shortest edge gives about a million triangles. A longer one than the longest cannot follow a small vein.
_EDGE_LENGTH_LIMITS_MM = (0.2, 3)
_EXTENSION_LIMITS_RADII = (0, 20)
_LESION_WIDTH_LIMITS_MM = (1, 15)


@dataclass(frozen=True)
class ExportOptions(Options):
    """write a model, a fit or a plan for other tools"""

    model: Annotated[
        "ModelSource | Plan | Fit | Atrium",
        Option(
            OptionKind.PATH,
            "a model.npz, atlas, a mesh, or the directory of a build, fit or plan",
            "SOURCE",
            positional=True,
        ),
    ]
    format: Annotated[str, Option(OptionKind.TEXT, "the format to write", choices=tuple(EXPORTER_CLASS_PATHS))]
    output: Annotated[PathLike, Option(OptionKind.PATH, "the file or directory to write", "PATH")]
    _: KW_ONLY
    edge_length: Annotated[
        float | None,
        Option(
            OptionKind.NUMBER,
            "vtp, stl, opencarp: mean edge length of the open simulation mesh (default: 0.4; for a model as vtp or "
            "stl, closed meshes in correspondence)",
            "MM",
            limits=_EDGE_LENGTH_LIMITS_MM,
        ),
    ] = None
    extension: Annotated[
        float | None,
        Option(
            OptionKind.NUMBER,
            "vtp, stl: extend each opening by a straight tube this many radii long, for flow solvers",
            "RADII",
            limits=_EXTENSION_LIMITS_RADII,
        ),
    ] = None
    lesion_width: Annotated[
        float | None,
        Option(
            OptionKind.NUMBER,
            "vtp, opencarp: width of the ablated band along a plan's lines (default: 5)",
            "MM",
            limits=_LESION_WIDTH_LIMITS_MM,
        ),
    ] = None
    fibres: Annotated[
        PathLike | None,
        Option(OptionKind.PATH, "vtp, opencarp: a fibre field in atrial coordinates (default: rule-based)", "FIELD"),
    ] = None
    modes: Annotated[
        int | None,
        Option(
            OptionKind.INTEGER,
            "a model's modes to write at ±2 SD (default: 3; for simulation meshes, 0)",
            "N",
            limits=_MESH_COUNT_LIMITS,
        ),
    ] = None
    samples: Annotated[
        int | None,
        Option(
            OptionKind.INTEGER,
            "a model's random shapes to write (default: 5; for opencarp, 0)",
            "N",
            limits=_MESH_COUNT_LIMITS,
        ),
    ] = None
    seed: Annotated[
        int, Option(OptionKind.INTEGER, "the seed of the random shapes", "N", alias="random_seed", limits=(0, 2**64))
    ] = 0
    map: Annotated[
        str | None,
        Option(OptionKind.TEXT, "carto: the map to colour by, or none (default: fibrosis, or else voltage)", "NAME"),
    ] = None
    patient: Annotated[
        Sequence[str],
        Option(OptionKind.TEXT, "carto: the patient to name (default: anonymous)", ("FIRST", "LAST", "ID")),
    ] = ("Anonymous", "Anonymous", "0")
    image: Annotated[
        PathLike | None, Option(OptionKind.PATH, "dicom-seg: the DICOM scan that was segmented", "DICOM")
    ] = None
    series: Series = None
