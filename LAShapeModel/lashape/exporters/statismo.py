"""Statismo's HDF5 format, version 0.9, which Scalismo also reads."""

from datetime import UTC, datetime
from pathlib import Path
from typing import override

import numpy as np

from lashape.exporters.base import Exporter

_BUILDER_GROUP = "modelinfo/modelBuilder-0"
_REPRESENTER_ATTRIBUTES = {"name": "itkStandardMeshRepresenter", "datasetType": "POLYGON_MESH", "version": "0.1"}


class StatismoExporter(Exporter):
    """Writes a model as one .h5 file, without its subjects' names or scores."""

    @override
    def write(self, path: Path) -> None:
        model = self.get_model()
        import h5py

        build_time = np.bytes_(datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S"))
        datasets = {
            "version/majorVersion": np.int32(0),
            "version/minorVersion": np.int32(9),
            "representer/points": model.mean.T.astype(np.float32),
            "representer/cells": model.triangles.T.astype(np.int32),
            "model/mean": model.mean.ravel().astype(np.float32),
            "model/pcaBasis": model.modes.reshape(-1, model.mean.size).T.astype(np.float32),
            "model/pcaVariance": model.variances.astype(np.float32),
            "model/noiseVariance": np.float32(0),
            "modelinfo/build-time": build_time,
            "modelinfo/scores": np.zeros((1, 1), np.float32),
            f"{_BUILDER_GROUP}/builderName": np.bytes_("lashape"),
            f"{_BUILDER_GROUP}/buildTime": build_time,
        }
        with h5py.File(path, "w") as file:
            file.update(datasets)
            file.create_group(f"{_BUILDER_GROUP}/parameters")
            file.create_group(f"{_BUILDER_GROUP}/dataInfo")
            for name, text in _REPRESENTER_ATTRIBUTES.items():
                file["representer"].attrs[name] = np.bytes_(text)
