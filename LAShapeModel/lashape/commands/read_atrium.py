"""`lashape.read_atrium`: a mask or a mesh as a labelled `Atrium`."""

from lashape.anatomy.atrium import Atrium
from lashape.options.declaration import command
from lashape.options.patient import AtriumOptions
from lashape.pipeline.load_atrium import ReadSettings, resolve_trim_mm
from lashape.pipeline.patient import read_source


@command(AtriumOptions)
def read_atrium(options: AtriumOptions) -> Atrium:
    """Detect the anatomy of a mask or a mesh, and return its labelled surface in LPS mm. No file is written."""
    options.progress("Finding the veins", 0, 1)
    source = read_source(options.shape, options)
    return source.build_atrium(ReadSettings(resolve_trim_mm(options.trim), options.trust_shapes))
