"""DICOM SEG of one patient's labelled atrium, for a PACS or a clinical viewer."""

from pathlib import Path
from typing import override

from lashape.errors import InputError
from lashape.exporters.base import Exporter, log_patient_warnings
from lashape.io.dicom.seg_writer import check_seg_source, write_atrium_seg


class DicomSegExporter(Exporter):
    """Writes the body, veins and appendage as segments that reference the DICOM scan in the option `image`."""

    accepted_options = frozenset({"image", "series"})

    @override
    def write(self, path: Path) -> None:
        source_path = check_seg_source(self.settings.image)
        atrium = None if self.source.model is not None else self.source.load_atrium()
        if atrium is None or any(diagnostic.code == "anatomy.reflected" for diagnostic in atrium.diagnostics):
            raise InputError(
                "export.patient_geometry_required",
                "A model's mean or a reflected atrium does not lie in any scan, so it cannot be a DICOM SEG.",
                action="Export one patient's fit or plan, made without {option.reflect}.",
            )
        log_patient_warnings(atrium, None)
        write_atrium_seg(path, atrium.wall, atrium.regions, source_path, self.settings.series)
