"""The veins and the appendage of a segmentation, as the region classifier labels them from its shape."""

from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from lashape.anatomy.borders import RegionBorder, find_region_borders
from lashape.anatomy.parts import ALL_VEINS, APPENDAGE, REGIONS
from lashape.anatomy.pose import estimate_pose
from lashape.anatomy.region_classifier import ClassifierInput, RegionPrediction
from lashape.geometry.occupancy import OccupancyVolume, find_voxel_indices
from lashape.segmentation.patch import Patch

_UNCLASSIFIED = -1


class ClassifiedShape:
    """The voxels of `probability` above 0.5, of which there must be some, and their regions in the patient's axes."""

    def __init__(self, probability: Patch) -> None:
        self.occupancy = OccupancyVolume.from_voxels(
            probability.values.T > 0.5, probability.origin, probability.spacing_mm * np.eye(3)
        )

    @cached_property
    def regions(self) -> RegionPrediction:
        """The region classifier's prediction."""
        return RegionPrediction.from_input(ClassifierInput.from_volume(self.occupancy, np.eye(3)))

    @cached_property
    def openings(self) -> dict[str, RegionBorder]:
        """The border of each region with the body, by name."""
        return find_region_borders(self.regions)

    @property
    def pose(self) -> np.ndarray:
        """(3, 3) rotation to the canonical pose."""
        return estimate_pose(self.occupancy, {name: own.centre for name, own in self.openings.items()}, np.eye(3))

    def label_parts(self, probability: Patch) -> tuple[np.ndarray, np.ndarray]:
        """Return (z, y, x) masks of the veins and the appendage in `probability`, a variant of this shape."""
        is_vein, is_appendage = np.zeros((2, *probability.values.shape), bool)
        regions = self.regions
        if not len(regions.voxels):
            return is_vein, is_appendage
        grid, predicted = regions.classifier_input, regions.probabilities.argmax(1)
        label_volume = np.full(grid.field.shape, _UNCLASSIFIED, np.int8)
        label_volume[tuple(regions.voxels.T)] = predicted
        voxels = find_voxel_indices(probability.values > 0.5)
        indices = grid.to_index(probability.to_world(voxels))
        labels = label_volume.take(np.ravel_multi_index(np.rint(indices.T).astype(int), grid.field.shape, mode="clip"))
        # Voxels added since the classification take the region of the nearest one that was classified.
        is_unclassified = labels == _UNCLASSIFIED
        labels[is_unclassified] = predicted[self._tree.query(indices[is_unclassified])[1]]
        is_vein[tuple(voxels.T)] = np.isin(labels, [REGIONS.index(name) for name in ALL_VEINS])
        is_appendage[tuple(voxels.T)] = labels == REGIONS.index(APPENDAGE)
        return is_vein, is_appendage

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.regions.voxels, leafsize=64, balanced_tree=False, compact_nodes=False)
