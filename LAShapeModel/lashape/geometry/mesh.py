"""An immutable triangle mesh with cached derived quantities, and its conversion to and from VTK."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkDataSetAttributes, vtkPolyData

# Lower bound on a norm used as a divisor.
_MIN_NORM = 1e-30


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Compute the Euclidean norm of (..., D) vectors along the last axis.

    >>> compute_norms(np.array([[3.0, 4.0, 0.0]]))
    array([5.])
    """
    return np.sqrt(compute_dot_products(vectors, vectors))


def compute_dot_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Compute the dot product of (..., D) vectors along the last axis, with broadcasting."""
    return np.einsum("...i,...i->...", a, b)


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale (..., D) vectors to unit length. Zero vectors remain zero."""
    return vectors / np.maximum(compute_norms(vectors), _MIN_NORM)[..., None]


def add_vtk_arrays(attributes: vtkDataSetAttributes, arrays: dict[str, np.ndarray]) -> None:
    """Copy named numpy `arrays` into the point data or cell data of a VTK data set."""
    for name, values in arrays.items():
        array = numpy_to_vtk(np.ascontiguousarray(values), deep=True)
        array.SetName(name)
        attributes.AddArray(array)


@dataclass(frozen=True, eq=False)
class _Topology:
    """Cached quantities that depend on connectivity alone, shared between meshes with the same triangles."""

    point_count: int
    triangles: np.ndarray

    @cached_property
    def corners(self) -> sparse.csr_array:
        size = self.triangles.size
        rows = (np.ones(size), self.triangles.ravel(), np.arange(0, size + 1, 3))
        return sparse.csr_array(rows, (len(self.triangles), self.point_count))

    @cached_property
    def incidence(self) -> sparse.csr_array:
        return self.corners.T.tocsr()

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        start = self.triangles.ravel()
        end = self.triangles[:, [1, 2, 0]].ravel()
        directed = sparse.csr_array((np.ones(len(start)), (start, end)), (self.point_count, self.point_count))
        return (directed + directed.T).sign()

    @cached_property
    def smoothing_operator(self) -> sparse.csr_array:
        neighbourhoods = self.adjacency + sparse.eye_array(self.point_count, format="csr")
        return (sparse.diags_array(1 / neighbourhoods.sum(1)) @ neighbourhoods).tocsr()

    @cached_property
    def edges(self) -> np.ndarray:
        return np.column_stack(sparse.triu(self.adjacency).nonzero())


@dataclass(frozen=True, eq=False)
class Mesh:
    """A triangle mesh of N vertices and F triangles.

    Attributes:
        points: (N, 3) vertex positions in mm.
        triangles: (F, 3) vertex indices, counterclockwise when seen from outside.
    """

    points: np.ndarray
    triangles: np.ndarray

    def __reduce__(self) -> tuple:
        """Pickle without the cached properties."""
        return Mesh, (self.points, self.triangles)

    def with_points(self, points: np.ndarray) -> "Mesh":
        """Return a mesh with the same triangles and new (N, 3) vertex positions."""
        mesh = Mesh(points, self.triangles)
        vars(mesh)["_topology"] = self._topology
        return mesh

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """(F, 3) outward triangle normals, scaled by triangle area in mm²."""
        a, b, c = (self.points.take(corner, 0) for corner in self.triangles.T)
        x, y, z = (b - a).T  # An explicit cross product is several times faster than np.cross.
        u, v, w = (c - a).T
        return 0.5 * np.column_stack([y * w - z * v, z * u - x * w, x * v - y * u])

    @cached_property
    def areas(self) -> np.ndarray:
        """(F,) triangle areas in mm²."""
        return compute_norms(self.area_vectors)

    @cached_property
    def centres(self) -> np.ndarray:
        """(F, 3) triangle centroids in mm."""
        return self._topology.corners @ self.points / 3

    @cached_property
    def normals(self) -> np.ndarray:
        """(N, 3) outward unit vertex normals, area-weighted."""
        return normalize_vectors(self.incidence @ self.area_vectors)

    @cached_property
    def point_areas(self) -> np.ndarray:
        """(N,) barycentric vertex areas in mm²: one third of each incident triangle."""
        return self.incidence @ self.areas / 3

    @cached_property
    def centroid(self) -> np.ndarray:
        """(3,) area-weighted centroid of the surface in mm."""
        return np.average(self.centres, axis=0, weights=self.areas)

    @property
    def volume(self) -> float:
        """Enclosed volume in mm³; negative if the triangles face inward."""
        return float(compute_dot_products(self.centres - self.centroid, self.area_vectors).sum() / 3)

    @cached_property
    def _topology(self) -> _Topology:
        return _Topology(len(self.points), self.triangles)

    @property
    def incidence(self) -> sparse.csr_array:
        """(N, F) vertex-triangle incidence matrix of zeros and ones."""
        return self._topology.incidence

    @property
    def adjacency(self) -> sparse.csr_array:
        """(N, N) symmetric vertex adjacency matrix of zeros and ones."""
        return self._topology.adjacency

    @property
    def edges(self) -> np.ndarray:
        """(E, 2) vertex indices of the undirected edges."""
        return self._topology.edges

    @property
    def edge_lengths(self) -> np.ndarray:
        """(E,) lengths of `edges` in mm."""
        return compute_norms(self.points[self.edges[:, 0]] - self.points[self.edges[:, 1]])

    @cached_property
    def angles(self) -> np.ndarray:
        """(F, 3) interior angle at each corner of each triangle, in degrees."""
        corners = self.points[self.triangles]
        sides = normalize_vectors(np.roll(corners, -1, 1) - corners)
        return np.degrees(np.arccos(np.clip(-compute_dot_products(sides, np.roll(sides, 1, 1)), -1, 1)))

    @property
    def genus(self) -> int:
        """The number of handles, for a closed and connected mesh."""
        return (2 - len(self.points) + len(self.edges) - len(self.triangles)) // 2

    def get_half_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (3F,) start and end vertices of the half-edges. Half-edge `h` belongs to triangle `h // 3`."""
        return self.triangles.ravel(), self.triangles.take([1, 2, 0], axis=1).ravel()

    def average_neighbours(self, values: np.ndarray) -> np.ndarray:
        """Average (N, ...) vertex values over each vertex's one-ring, excluding the vertex itself."""
        return ((self.adjacency @ values).T / np.diff(self.adjacency.indptr)).T

    def smooth_values(self, values: np.ndarray, iteration_count: int) -> np.ndarray:
        """Apply uniform Laplacian smoothing to (N, ...) vertex values, over about √`iteration_count` edges."""
        for _ in range(iteration_count):
            values = self._topology.smoothing_operator @ values
        return values

    def interpolate_membrane(self, is_free: np.ndarray) -> np.ndarray:
        """Solve the graph Laplace equation for some vertex positions, with the others fixed.

        Args:
            is_free: (N,) mask of the vertices to reposition.

        Returns:
            (N, 3) positions in which each free vertex is the mean of its neighbours.
        """
        rows = self.adjacency[np.flatnonzero(is_free)]
        points = self.points.copy()
        laplacian = sparse.diags_array(rows.sum(1)) - rows[:, is_free]
        points[is_free] = spsolve(laplacian.tocsc(), rows[:, ~is_free] @ points[~is_free])
        return points

    def extract_triangles(self, selection: np.ndarray | slice) -> "Mesh":
        """Return the triangles in `selection` (a mask, indices or a slice). Used vertices keep their order."""
        triangles = self.triangles[selection]
        is_used = np.zeros(len(self.points), bool)
        is_used[triangles] = True
        return Mesh(self.points.compress(is_used, axis=0), (np.cumsum(is_used) - 1).take(triangles))

    def label_components(self, within: np.ndarray) -> np.ndarray:
        """Label the connected components of the (N,) vertex mask `within` from 0. Other vertices get -1."""
        labels = np.full(len(self.points), -1)
        labels[within] = connected_components(self.adjacency[within][:, within], directed=False)[1]
        return labels

    def find_connected_points(self, seeds: np.ndarray, within: np.ndarray) -> np.ndarray:
        """Flood-fill along edges.

        Args:
            seeds: (N,) mask of the start vertices.
            within: (N,) mask of the vertices that the fill may enter.

        Returns:
            (N,) mask of the vertices reached.
        """
        labels = self.label_components(within)
        return within & np.isin(labels, labels[seeds])

    def extract_largest_component(self) -> "Mesh":
        """Return the connected component with the largest area."""
        # Two sides of each triangle connect it, and building them is faster than building `adjacency`.
        sides = (np.repeat(self.triangles[:, 0], 2), self.triangles[:, 1:].ravel())
        graph = sparse.coo_array((np.ones(len(sides[0]), bool), sides), (len(self.points),) * 2)
        labels = connected_components(graph, directed=False)[1][self.triangles[:, 0]]
        return self.extract_triangles(labels == np.bincount(labels, self.areas).argmax())

    def to_vtk(self, **point_arrays: np.ndarray) -> vtkPolyData:
        """Copy the mesh to a `vtkPolyData`, with each (N, ...) keyword argument as a point data array."""
        points = vtkPoints()
        points.SetData(numpy_to_vtk(np.ascontiguousarray(self.points, float), deep=True))
        # Explicit offsets: VTK 9.6.0 crashes when it writes a fixed cell size to an uncompressed .vtp.
        offsets = np.arange(0, self.triangles.size + 1, 3, dtype=np.int64)
        connectivity = self.triangles.astype(np.int64).ravel()
        cells = vtkCellArray()
        cells.SetData(numpy_to_vtkIdTypeArray(offsets, deep=True), numpy_to_vtkIdTypeArray(connectivity, deep=True))
        polydata = vtkPolyData()
        polydata.SetPoints(points)
        polydata.SetPolys(cells)
        add_vtk_arrays(polydata.GetPointData(), point_arrays)
        return polydata

    @classmethod
    def from_vtk(cls, polydata: vtkPolyData) -> Self:
        """Copy the points and polygons of `polydata`, whose polygons must all be triangles."""
        triangles = vtk_to_numpy(polydata.GetPolys().GetConnectivityArray()).reshape(-1, 3)
        return cls(vtk_to_numpy(polydata.GetPoints().GetData()).astype(float), triangles.astype(np.int64))
