"""The export formats. To add one, subclass `Exporter` in a new module and list it here.

Exporters are named by import path, so that listing the formats imports no numerical library.
"""

EXPORTER_CLASS_PATHS = {
    "vtp": "lashape.exporters.vtp:VtpExporter",
    "stl": "lashape.exporters.stl:StlExporter",
    "statismo": "lashape.exporters.statismo:StatismoExporter",
    "shapeworks": "lashape.exporters.shapeworks:ShapeWorksExporter",
    "opencarp": "lashape.exporters.opencarp:OpenCarpExporter",
    "carto": "lashape.exporters.carto:CartoExporter",
    "dicom-seg": "lashape.exporters.dicom_seg:DicomSegExporter",
}
